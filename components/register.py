"""The register step: a model folder becomes a version in MLflow."""

from collections.abc import Iterator
from typing import Any

from components.results import Candidate, Evaluated
from components.tracking import Registry, key_part
from dfpn_core.hashing import content_name, file_hash
from dfpn_core.models.folder import Curves, ModelFolder


def register(evaluated: Evaluated, name: str) -> Candidate:
    """Registering the same model again returns the version that it already has."""
    model, registry = ModelFolder(evaluated.model), Registry()
    card = model.card
    tags = {
        "identity": content_name([card.run_key, file_hash(model.weights_file)]),
        "data_version": card.data_version,
        "recipe": card.recipe.name,
        "model_format": str(card.format),
    }
    version = registry.find(name, tags["identity"])
    if version is None:
        parameters = dict(_flattened(card.recipe.model_dump(mode="json", exclude={"description"})))
        parameters |= dict(_flattened({"framing": card.framing.model_dump()}))
        parameters |= {"data_version": card.data_version, "run_key": card.run_key}
        curves = model.curves() | _final_scores(evaluated, card.step)
        version = registry.add(name, model, parameters, curves, tags)
    return Candidate(
        **dict(evaluated), version=int(version.version), mlflow_run=str(version.run_id)
    )


def _flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _final_scores(evaluated: Evaluated, step: int) -> Curves:
    values: dict[str, float | None] = {}
    for protocol, scores in evaluated.scores.items():
        values |= {f"{protocol}/{metric}": value for metric, value in scores.metrics.items()}
        for name, metrics in scores.classes.items():
            values[f"{protocol}/class/{key_part(name)}/AP"] = metrics["AP"]
    return {key: [(step, value)] for key, value in values.items() if value is not None}
