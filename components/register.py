"""The register step: a model folder becomes a version in MLflow."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from components.registry.names import class_ap_key
from components.registry.packaging import package
from components.registry.proof import write_expectation
from components.registry.tracking import Registry
from components.results import Candidate, Evaluated, Plan
from components.workspace import Workspace
from dfpn_core.data.dataset import Dataset
from dfpn_core.evaluation.stored import load_detections, val_detections_of
from dfpn_core.hashing import content_name, file_hash
from dfpn_core.models.folder import Curves, ModelFolder


def register(plan: Plan, evaluated: Evaluated) -> Candidate:
    """Registering the same model again returns the version that it already has."""
    model, registry = ModelFolder(Workspace.from_environment().fetch(evaluated.model)), Registry()
    card = model.card
    settings = card.recipe.model_dump(mode="json", exclude={"description"})
    identity = content_name([card.run_key, file_hash(model.weights_file), settings])
    if (version := registry.find(plan.name, identity)) is None:
        parameters = dict(_flattened(settings))
        parameters |= dict(_flattened({"framing": card.framing.model_dump()}))
        parameters |= {
            "data_version": card.data_version,
            "run_key": card.run_key,
            "min_score": card.min_score,
        }
        dataset = Dataset.open(plan.data.uri)
        found = load_detections(val_detections_of(evaluated.model), dataset.classes)
        with (
            registry.run(plan.name, card.recipe.name, identity) as run,
            tempfile.TemporaryDirectory() as scratch,
        ):
            run.log(parameters, model.curves() | _final_scores(evaluated, card.step))
            package(model, Path(scratch, "model"))
            write_expectation(Path(scratch), dataset, found)
            run.attach_folder(Path(scratch))
        tags = {
            "data_version": card.data_version,
            "recipe": card.recipe.name,
            "model_format": str(card.format),
        }
        version = registry.add(plan.name, run, tags | {"identity": identity})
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
            values[class_ap_key(protocol, name)] = metrics["AP"]
    return {key: [(step, value)] for key, value in values.items() if value is not None}
