"""The train step: a dataset and a recipe become a model folder."""

import shutil
from collections.abc import Sequence
from datetime import timedelta

import torch

from components.cluster import require_capacity, run_on_workers
from components.events import ProgressReporter, note
from components.locks import exclusively
from components.results import Data, Trained
from components.starts import fetch_start
from components.workspace import Workspace
from dfpn_core.errors import UserError
from dfpn_core.evaluation.scores import percent
from dfpn_core.models.folder import ModelFolder
from dfpn_core.recipes import load_recipe
from dfpn_core.training import loop
from dfpn_core.training.job import TrainingJob, run_key
from dfpn_core.training.team import Team


def train(
    data: Data,
    recipe: str,
    overrides: Sequence[str] = (),
    minutes: float | None = None,
    workers: int = 1,
    fresh: bool = False,
) -> Trained:
    """Train, or resume or return the run that has the same key."""
    require_capacity(workers)
    workspace, settings = Workspace.from_environment(), load_recipe(recipe, overrides)
    if not data.splits["val"].images:
        note("This data has no val split, so the model is not scored.")
    start = fetch_start(settings)
    key = run_key(data.version, settings, minutes, start)
    job = TrainingJob(
        key=key,
        dataset=data.uri,
        recipe=settings,
        start=start,
        minutes=minutes,
        folder=workspace.runs / key,
        cache_folder=workspace.cache / "images",
        cache_limit_bytes=workspace.cache_limit_bytes,
    )
    with exclusively(job.folder, f"Another process is training run {key}; waiting for it."):
        if fresh and job.folder.exists():
            shutil.rmtree(job.folder)
        if reused := job.model_folder.exists():
            note(f"Run {key} has finished before, so its model is used. --fresh trains anew.")
        else:
            _start(job, workers)

    card = ModelFolder(job.model_folder).card
    return Trained(
        model=job.model_folder,
        recipe=settings.name,
        steps=card.recipe.steps or card.step,
        reused=reused,
        protocol=card.protocol,
        metrics=card.metrics,
    )


def _start(job: TrainingJob, workers: int) -> None:
    if job.checkpoint_file.exists():
        note(f"Resuming run {job.key} from its checkpoint. --fresh starts anew.")
    if workers > job.recipe.batch:
        note(f"The batch of {job.recipe.batch} leaves some of {workers} workers nothing to learn.")
    if workers == 1:
        _work(job, Team())
    else:
        note(f"Starting {workers} workers under Ray Train.")
        run_on_workers(lambda team: _work(job, team), workers, job.key)


def _work(job: TrainingJob, team: Team) -> None:
    report = ProgressReporter(f"train {job.recipe.name}")
    try:
        for count, progress in enumerate(loop.train(job, team)):
            if team.leads:
                if count == 0 and (crop_px := progress.framing.crop_px):
                    note(f"Training on {crop_px} px crops at scale {progress.framing.scale:g}.")
                report(progress.step, progress.steps, _describe(progress))
    except torch.OutOfMemoryError as error:
        raise UserError(
            "The GPU ran out of memory. Take each batch in parts, as with --set micro_batch=2."
        ) from error


def _describe(progress: loop.Progress) -> str:
    parts = [] if progress.loss is None else [f"loss {progress.loss:.2f}"]
    parts.append(f"{progress.images_per_second:.1f} images/s")
    parts.append(f"{timedelta(seconds=round(progress.seconds_left))} left")
    if progress.val_ap is not None:
        parts.append(f"AP {percent(progress.val_ap)}")
    return "  ".join(parts)
