"""A model's detections on some of a dataset's images, here or on one of the cluster's workers."""

import uuid
from collections.abc import Sequence
from pathlib import Path

import dfpn_core
from components.claims import claiming
from components.cluster.capacity import shape_of
from components.cluster.jobs import heavy
from components.cluster.session import connected, enter_worker
from components.events import ProgressReporter
from components.models import reachable
from components.workspace import Workspace
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.records import Record
from dfpn_core.detections import Detections
from dfpn_core.evaluation.stored import load_detections, save_detections
from dfpn_core.location import Location
from dfpn_core.models.folder import ModelFolder


def detect(
    models: dict[str, Path], dataset: Dataset, records: Sequence[Record]
) -> list[list[Detections]]:
    """For each model, under the name of its progress bar, with its own classes."""
    workspace = Workspace.from_environment()
    if not (workspace.cluster and records):
        return [_predict(model, dataset, records, task) for task, model in models.items()]
    key = f"detect-{uuid.uuid4().hex[:12]}"
    out = workspace.storage / "jobs" / key
    numbers = {id(record): number for number, record in enumerate(dataset.records)}
    rows, classes = [numbers[id(record)] for record in records], map(classes_of, models.values())
    with claiming(out):
        places = {task: reachable(model) for task, model in models.items()}
        heavy(detect_on_workers, key, models=places, index=dataset.location, rows=rows, out=out)
        found = [load_detections(out / str(n), own) for n, own in enumerate(classes)]
        out.remove()
    return found


def detect_on_workers(
    models: dict[str, Location], index: Location, rows: list[int], out: Location
) -> None:
    def on_worker(task: str, model: Location, file: Location) -> None:
        enter_worker()
        dataset, path = Dataset.open(index), Workspace.from_environment().fetch(model)
        save_detections(file, _predict(path, dataset, [dataset.records[row] for row in rows], task))

    with connected():
        import ray

        shape = shape_of(1)
        remote = ray.remote(num_cpus=shape.cpus, num_gpus=shape.gpus)(on_worker)
        ray.get([remote.remote(*model, out / str(n)) for n, model in enumerate(models.items())])


def _predict(
    model: Path, dataset: Dataset, records: Sequence[Record], task: str
) -> list[Detections]:
    from dfpn_core.device import keep_freed_memory

    keep_freed_memory()
    report, found = ProgressReporter(task), []
    for detections in dfpn_core.load(model).predict_records(dataset, records):
        found.append(detections)
        report(len(found), len(records))
    return found


def classes_of(model: Path) -> tuple[str, ...]:
    return ModelFolder(model).card.classes if model.is_dir() else dfpn_core.load(model).classes
