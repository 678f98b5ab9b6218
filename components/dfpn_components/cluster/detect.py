"""Models' detections on some of a dataset's images, each model on a worker of its own."""

import uuid
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import dfpn_core
from dfpn_components.cluster.executor import Executor, Job
from dfpn_components.cluster.machines import Machines
from dfpn_core.allocator import keep_freed_memory
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.records import Record
from dfpn_core.detections import Detections
from dfpn_core.location import Location


def detect(
    executor: Executor,
    models: dict[str, Path],
    dataset: Dataset,
    records: Sequence[Record],
    min_score: float | None = None,
) -> list[list[Detections]]:
    """For each model, under the name of its progress bar, with its own classes."""
    if not records:
        return [[] for _ in models]
    numbers = {id(record): number for number, record in enumerate(dataset.records)}
    arguments = {
        "models": {task: executor.share(model) for task, model in models.items()},
        "index": dataset.location,
        "rows": [numbers[id(record)] for record in records],
        "min_score": min_score,
    }
    return executor.run_job(Job(detect_rows, arguments, f"detect-{uuid.uuid4().hex[:12]}"))


def detect_rows(
    machines: Machines,
    models: dict[str, Location],
    index: Location,
    rows: list[int],
    min_score: float | None,
) -> list[list[Detections]]:
    return list(
        machines.map(partial(_detect, index, rows, min_score), models.items(), whole_workers=True)
    )


def _detect(
    index: Location,
    rows: list[int],
    min_score: float | None,
    machines: Machines,
    model: tuple[str, Location],
) -> list[Detections]:
    task, place = model
    dataset, predictor = Dataset.open(index), dfpn_core.load(machines.workspace.fetch(place))
    keep_freed_memory()
    report, found = machines.events.progress(task), []
    for image in predictor.predict_for_scoring(
        dataset.read, [dataset.records[n] for n in rows], min_score
    ):
        found.append(image)
        report(len(found), len(rows))
    return found
