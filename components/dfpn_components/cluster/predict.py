"""Predicting on a large batch of files in S3 with Ray Data."""

import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from dfpn_components.cluster.executor import Executor, Job
from dfpn_components.cluster.machines import Machines
from dfpn_core.inference.files import Input, PredictOptions
from dfpn_core.location import Location
from dfpn_core.writers import ImageResult

_FILES_A_BATCH = 128
_INPUTS, _RESULTS = TypeAdapter(list[Input]), TypeAdapter(list[ImageResult])


def predict_on_cluster(
    executor: Executor, model: Path, inputs: Sequence[Input], options: PredictOptions
) -> Iterator[ImageResult]:
    key = f"predict-{uuid.uuid4().hex[:12]}"
    arguments = {"model": executor.share(model), "inputs": inputs, "options": options, "key": key}
    parts = executor.run_job(Job(predict_with_ray_data, arguments, key))
    for part in parts.files():
        yield from _RESULTS.validate_json(part.read_bytes())
    parts.remove()


def predict_with_ray_data(
    machines: Machines, model: Location, inputs: list[Input], options: PredictOptions, key: str
) -> Location:
    """Returns a folder with a file of results for each batch, which sort as the inputs do."""
    import ray.data

    machines.connect()
    ray.data.DataContext.get_current().enable_progress_bars = False
    shape, parts = machines.shape(1), machines.workspace.jobs / key
    batches = [
        {"first": first, "inputs": _INPUTS.dump_json(inputs[first : first + _FILES_A_BATCH])}
        for first in range(0, len(inputs), _FILES_A_BATCH)
    ]
    done = ray.data.from_items(batches, override_num_blocks=len(batches)).map(
        _Worker,
        fn_constructor_args=(machines, model, options, parts),
        compute=ray.data.ActorPoolStrategy(
            min_size=1, max_size=shape.teams, initial_size=min(shape.teams, len(batches))
        ),
        num_cpus=shape.cpus,
        num_gpus=shape.gpus,
    )
    report, files = machines.events.progress("predict on the cluster"), 0
    for row in done.iter_rows():
        report(files := files + row["files"], len(inputs))
    return parts


class _Worker:
    def __init__(
        self, machines: Machines, model: Location, options: PredictOptions, parts: Location
    ) -> None:
        self._predict = options.file_predictor(machines.on_worker().workspace.fetch(model))
        self._parts = parts

    def __call__(self, batch: dict[str, Any]) -> dict[str, int]:
        inputs = _INPUTS.validate_json(batch["inputs"])
        results = _RESULTS.dump_json(list(self._predict(inputs)))
        (self._parts / f"{batch['first']:012}.json").write(results)
        return {"files": len(inputs)}
