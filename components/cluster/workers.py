"""Running the training loop: in this process, or on several workers under Ray Train."""

import os
import tempfile
import threading
import uuid
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import ExitStack, closing
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

import torch

from components.cluster.capacity import Shape
from components.cluster.lease import UnwatchedError, own_lease
from components.cluster.session import connected, enter_worker, in_job
from components.events import ProgressReporter, note
from components.stopping import Stop, StoppedError
from components.workspace import Workspace
from dfpn_core.errors import ServiceError, UserError
from dfpn_core.evaluation.scores import percent
from dfpn_core.location import CacheSpace, Location
from dfpn_core.training.loop import Progress
from dfpn_core.training.team import Team

_RESTARTS = 5
_UNWATCHED = "No step has watched this job for a while, so it saved a checkpoint and stopped."


class Work(NamedTuple):
    folder: Location
    task: str  # What the progress bar calls it.
    steps: Callable[[Team, CacheSpace], Generator[Progress, None, None]]
    stop: Stop


def run_work(work: Work, shape: Shape) -> None:
    if shape.workers == 1 and not in_job():
        perform(work, Team())
    else:
        with connected(), tempfile.TemporaryDirectory() as scratch:
            _under_ray_train(work, shape, Path(scratch))


def perform(work: Work, team: Team) -> None:
    report, lease, problem = ProgressReporter(work.task), own_lease(), None
    try:
        cache = Workspace.from_environment().cache
        # In this order, since closing the steps saves the checkpoint that is listened for.
        with ExitStack() as stack, closing(work.steps(team, cache)) as steps:
            for count, progress in enumerate(steps if team.leads else ()):
                if count == 0:
                    asked = stack.enter_context(work.stop.listening())
                    note(_describe_start(work, progress, team))
                if progress.checkpoint_problem not in (None, problem):
                    note(problem := str(progress.checkpoint_problem))
                report(progress.step, progress.steps, _describe(progress))
                if lease and lease.silence_s() > lease.limit_s:
                    raise UnwatchedError(_UNWATCHED)
                if asked.is_set():
                    raise StoppedError(f"Training was stopped at step {progress.step}.")
            for _ in steps:
                pass
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU ran out of memory. Take each batch in parts, as with --set micro_batch=2."
        ) from error


def _under_ray_train(work: Work, shape: Shape, scratch: Path) -> None:
    """A lost worker restarts all from the last checkpoint; on a cluster, as many as are left."""
    from ray.train import ControllerError, FailureConfig, RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    from components.cluster.rendezvous import ClusterRendezvous, FileRendezvous

    last_word = work.stop.folder / f".last-word-{uuid.uuid4().hex}"

    def worker() -> None:
        enter_worker()
        torch.set_num_threads(shape.cpus)
        if last_word.is_file():  # A restart would only meet it again.
            return
        try:
            perform(work, Team(torch.distributed.group.WORLD, full_size=shape.workers))
        except (UserError, UnwatchedError) as error:
            if not isinstance(error, ServiceError):
                last_word.write(str(error))
            raise  # Ray then ends the others, which may be waiting for this one.

    team: Any = (1, shape.workers) if in_job() and shape.workers > 1 else shape.workers
    trainer = TorchTrainer(
        worker,
        torch_config=ClusterRendezvous() if in_job() else FileRendezvous(folder=scratch),
        scaling_config=ScalingConfig(
            num_workers=team,
            use_gpu=bool(shape.gpus),
            resources_per_worker=shape.resources,
        ),
        # The loop keeps its own checkpoints, so Ray's folder holds nothing of value.
        run_config=RunConfig(
            work.folder.name, os.fspath(scratch), failure_config=FailureConfig(_RESTARTS)
        ),
    )
    # On the main thread, Ray would take Ctrl-C for itself and exit with status 0 or 1.
    fitting = Future[Any]()
    threading.Thread(target=_settle, args=(fitting, trainer.fit), daemon=True).start()
    try:
        fitting.result()
    except ControllerError as error:  # Such as a worker's refusal to start.
        raise error.controller_failure from None
    if last_word.is_file():
        message = last_word.read_bytes().decode()
        last_word.remove()
        raise UnwatchedError(message) if message == _UNWATCHED else UserError(message)


def _settle(future: Future[Any], function: Callable[[], Any]) -> None:
    try:
        future.set_result(function())
    except BaseException as error:
        future.set_exception(error)


def _describe_start(work: Work, progress: Progress, team: Team) -> str:
    framing, workers = progress.framing, "1 worker" if team.size == 1 else f"{team.size} workers"
    crops = f", on {framing.crop_px} px crops at scale {framing.scale:g}" if framing.crop_px else ""
    start = f"{work.task}: from step {progress.step - 1} with {workers}{crops}."
    return " ".join(filter(None, [start, progress.framing_remark]))


def _describe(progress: Progress) -> str:
    parts = [] if progress.loss is None else [f"loss {progress.loss:.2f}"]
    parts.append(f"{progress.images_per_second:.1f} images/s")
    parts.append(f"{timedelta(seconds=round(progress.seconds_left))} left")
    if progress.val_ap is not None:
        parts.append(f"AP {percent(progress.val_ap)}")
    return "  ".join(parts)
