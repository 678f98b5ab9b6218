"""Running the training loop: in this process, or on several workers under Ray Train."""

import os
import tempfile
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import torch

from dfpn_components.cluster.capacity import Shape
from dfpn_components.cluster.machines import Machines
from dfpn_components.cluster.stopping import Stop, StoppedError
from dfpn_components.envelope import Envelope, Failure, UnwatchedError
from dfpn_core.allocator import collect_rarely
from dfpn_core.errors import UserError
from dfpn_core.location import CacheSpace, Location
from dfpn_core.scores import percent
from dfpn_core.training.loop import Progress
from dfpn_core.training.team import Team

RESTARTS = 5
_UNWATCHED = "No step has watched this job for a while, so it saved a checkpoint and stopped."


class Work(NamedTuple):
    folder: Location
    task: str  # What the progress bar calls it.
    steps: Callable[[Team, CacheSpace], Generator[Progress, None, None]]
    stop: Stop


class FinalFailure(NamedTuple):
    """Ray restarts whatever fails. A failure that would only come again is left here instead."""

    file: Location

    @classmethod
    def new(cls, stop: Stop) -> "FinalFailure":
        return cls(stop.folder / f".failure-{uuid.uuid4().hex}")

    @property
    def has_happened(self) -> bool:
        return self.file.is_file()

    @contextmanager
    def recorded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if (failure := Failure.of(error)).kind in ("mistake", "unwatched"):
                self.file.write(Envelope[None](failure=failure).model_dump_json())
            raise

    def raise_if_any(self) -> None:
        if self.has_happened:
            envelope = Envelope[None].model_validate_json(self.file.read_bytes())
            self.file.remove()
            envelope.open()


def run_work(machines: Machines, work: Work, shape: Shape) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        if options := machines.ray_train_options(shape, Path(scratch)):
            _under_ray_train(machines, work, shape, Path(scratch), *options)
        else:
            perform(machines, work, Team())


def perform(machines: Machines, work: Work, team: Team) -> None:
    """One worker's part."""
    events, watcher, problem = machines.events, machines.watcher(), None
    report = events.progress(work.task)
    try:
        # In this order, since closing the steps saves the checkpoint that is listened for.
        with ExitStack() as stack, closing(work.steps(team, machines.workspace.cache)) as steps:
            for count, progress in enumerate(steps if team.is_leader else ()):
                if count == 0:
                    asked = stack.enter_context(work.stop.listening())
                    events.note(_describe_start(work, progress, team))
                if progress.checkpoint_problem not in (None, problem):
                    events.note(problem := str(progress.checkpoint_problem))
                report(progress.step, progress.steps, _describe(progress))
                if watcher and watcher.silence_s() > watcher.limit_s:
                    raise UnwatchedError(_UNWATCHED)
                if asked.is_set():
                    raise StoppedError(f"Training was stopped at step {progress.step}.")
            for _ in steps:
                pass
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU ran out of memory. Take each batch in parts, as with --set micro_batch=2."
        ) from error


def _under_ray_train(
    machines: Machines, work: Work, shape: Shape, scratch: Path, workers: Any, rendezvous: Any
) -> None:
    """A lost worker restarts all from the last checkpoint."""
    from ray.train import ControllerError, FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    final = FinalFailure.new(work.stop)

    def worker() -> None:
        collect_rarely()
        own = machines.on_worker()
        torch.set_num_threads(shape.cpus)
        if not final.has_happened:
            with final.recorded():  # Ray then ends the others, which may be waiting for this one.
                perform(own, work, Team(torch.distributed.group.WORLD, full_size=shape.workers))

    machines.connect()
    trainer = TorchTrainer(
        worker,
        torch_config=rendezvous,
        scaling_config=ScalingConfig(
            num_workers=workers, use_gpu=bool(shape.gpus), resources_per_worker=shape.resources
        ),
        # The loop keeps its own checkpoints, so Ray's folder holds nothing of value.
        run_config=RunConfig(
            work.folder.name, os.fspath(scratch), failure_config=FailureConfig(RESTARTS)
        ),
    )
    try:
        trainer.fit()
    except ControllerError as error:  # Such as a worker's refusal to start.
        raise error.controller_failure from None
    final.raise_if_any()


def _describe_start(work: Work, progress: Progress, team: Team) -> str:
    framing, workers = progress.framing, "1 worker" if team.size == 1 else f"{team.size} workers"
    crops = f", on {framing.crop_px} px crops at scale {framing.scale:g}" if framing.crop_px else ""
    batch = f" and a batch of {progress.batch}" if team.whole > 1 else ""
    start = f"{work.task}: from step {progress.step - 1} with {workers}{batch}{crops}."
    return " ".join(filter(None, [start, progress.framing_remark]))


def _describe(progress: Progress) -> str:
    parts = [] if progress.loss is None else [f"loss {progress.loss:.2f}"]
    parts.append(f"{progress.images_per_second:.1f} images/s")
    parts.append(f"{timedelta(seconds=round(progress.seconds_left))} left")
    if progress.val_ap is not None:
        parts.append(f"AP {percent(progress.val_ap)}")
    return "  ".join(parts)
