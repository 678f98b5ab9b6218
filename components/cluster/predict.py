"""Predicting on a large batch of files in S3 with Ray Data."""

import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from components.claims import claiming
from components.cluster.capacity import shape_of
from components.cluster.jobs import heavy
from components.cluster.session import connected, enter_worker
from components.events import ProgressReporter
from components.models import reachable
from components.predict import PredictOptions
from components.workspace import Workspace
from dfpn_core.detections import Detections
from dfpn_core.inference.files import Input
from dfpn_core.location import Location
from dfpn_core.writers import Result

_FILES_A_BATCH = 128


def predict_on_cluster(
    model: Path, inputs: Sequence[Input], options: PredictOptions, classes: tuple[str, ...]
) -> Iterator[Result]:
    key = f"predict-{uuid.uuid4().hex[:12]}"
    folder = Workspace.from_environment().storage / "jobs" / key
    with claiming(folder):
        arguments = {"model": reachable(model), "inputs": inputs, "options": options}
        heavy(predict_with_ray_data, key, **arguments, parts=folder / "parts")
        for part in (folder / "parts").files():
            for file, name, found, *rest in from_json(part.read_bytes()):
                if found is not None:
                    boxes, scores, labels = found
                    found = Detections(
                        np.reshape(boxes, (-1, 4)), np.array(scores), np.array(labels, int), classes
                    )
                yield Result(file, name, found, *rest)
        folder.remove()


def predict_with_ray_data(
    model: Location, inputs: list[Input], options: PredictOptions, parts: Location
) -> None:
    """Each batch's results are a file in `parts`, named so that they sort as the inputs do."""
    with connected():
        import ray.data

        ray.data.DataContext.get_current().enable_progress_bars = False
        shape, starts = shape_of(1), range(0, len(inputs), _FILES_A_BATCH)
        batches = [{"first": s, "inputs": to_json(inputs[s : s + _FILES_A_BATCH])} for s in starts]
        done = ray.data.from_items(batches, override_num_blocks=len(batches)).map(
            _Worker,
            fn_constructor_args=(model, options, parts),
            compute=ray.data.ActorPoolStrategy(
                min_size=1, max_size=shape.teams, initial_size=min(shape.teams, len(batches))
            ),
            num_cpus=shape.cpus,
            num_gpus=shape.gpus,
        )
        report, files = ProgressReporter("predict on the cluster"), 0
        for row in done.iter_rows():
            report(files := files + row["files"], len(inputs))


class _Worker:
    def __init__(self, model: Location, options: PredictOptions, parts: Location) -> None:
        enter_worker()
        self._predict = options.file_predictor(Workspace.from_environment().fetch(model))
        self._parts = parts

    def __call__(self, batch: dict[str, Any]) -> dict[str, int]:
        inputs = [Input(Location(place), *names) for place, *names in from_json(batch["inputs"])]
        rows = [
            (
                file,
                name,
                None
                if found is None
                else [a.tolist() for a in (found.boxes, found.scores, found.labels)],
                *rest,
            )
            for file, name, found, *rest in self._predict(inputs)
        ]
        (self._parts / f"{batch['first']:012}.json").write(to_json(rows))
        return {"files": len(inputs)}
