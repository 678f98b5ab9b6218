"""The register step: a model folder becomes a version in MLflow."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dfpn_components.context import Context
from dfpn_components.registry.names import class_ap_key
from dfpn_components.registry.packaging import package
from dfpn_components.registry.proof import write_expectation
from dfpn_components.request import Request
from dfpn_components.results import Candidate, Evaluated
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.evaluation.stored import load_detections, val_detections_of
from dfpn_core.hashing import content_name, file_hash
from dfpn_core.models.folder import Curves, ModelFolder


def register(
    context: Context, data: DataSummary, evaluated: Evaluated, request: Request
) -> Candidate:
    """Registering the same model again returns the version that it already has."""
    model = ModelFolder(context.workspace.fetch(evaluated.model))
    registry, name = context.registry, request.name
    card = model.card
    settings = card.recipe.model_dump(mode="json", exclude={"description"})
    identity = content_name([card.run_key, file_hash(model.weights_file), settings])
    if (version := registry.find(name, identity)) is None:
        parameters = dict(_flattened(settings))
        parameters |= dict(_flattened({"framing": card.framing.model_dump()}))
        parameters |= {
            "data_version": card.data_version,
            "run_key": card.run_key,
            "min_score": card.min_score,
        }
        dataset = Dataset.open(data.uri)
        found = load_detections(val_detections_of(evaluated.model), dataset.classes)
        with (
            registry.run(name, card.recipe.name, identity) as run,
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
        version = registry.add(name, run, tags | {"identity": identity})
    return Candidate(
        **dict(evaluated),
        version=int(version.version),
        uri=f"models:/{name}/{version.version}",
        mlflow_run=str(version.run_id),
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
