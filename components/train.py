"""The train step: a dataset and a recipe become a model folder, by a search if it has one."""

import os
import traceback
from functools import partial
from pathlib import Path

from components import RUN_VARIABLE
from components.cluster.capacity import shape_of
from components.cluster.jobs import heavy, stop_work
from components.cluster.workers import Work, run_work
from components.downloads import without_secrets
from components.events import note
from components.handover import RunFolder, describe
from components.ingest import stored_dataset
from components.locks import exclusively
from components.models import reachable
from components.restate import restated
from components.results import Failure, Plan, Search, Trained, Training
from components.starts import fetch_start
from components.workspace import Limits, Workspace
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.data.renames import later_names
from dfpn_core.errors import ServiceError, UserError
from dfpn_core.location import Location
from dfpn_core.models.folder import CARD, ModelCard, ModelFolder
from dfpn_core.recipe import Recipe
from dfpn_core.recipes import load_recipe
from dfpn_core.training import loop
from dfpn_core.training.job import TrainingJob, run_key


def train(data: DataSummary, recipe: Recipe, training: Training, name: str = "dfpn") -> Trained:
    """Train, or resume or return the run that has the same key. A search is logged under `name`."""
    if recipe.search:
        from components import tune  # Plain training waits for neither MLflow nor matplotlib.

        tune.require_searchable(data, recipe, name)
    elif not data.splits["val"].objects:
        note("This data has no object in a val split, so the model is not scored.")
    job = _job(data, recipe, training.minutes)
    reused, search = _see_through(job, training), None
    if recipe.search:
        search = Search.model_validate_json(_last_file(job).read_bytes())
        tune.log(search, job, name)
    model = restated((search.best.model if search else None) or job.model_folder, recipe, data.uri)
    card = ModelCard.model_validate_json((model / CARD).read_bytes())
    return Trained(
        model=model,
        recipe=recipe.name,
        steps=card.recipe.steps or card.step,
        reused=reused,
        protocol=card.protocol,
        metrics=card.metrics,
        search=search,
    )


def train_in_pipeline(plan: Plan, recipe: str) -> Trained | Failure:
    """A recipe that fails does not stop the others: the run's last step reports it."""
    settings = load_recipe(recipe, plan.training.overrides)
    try:
        return train(plan.data, settings, plan.training, plan.name)
    except ServiceError:  # Not this recipe's fault, and the step's retry may find it over.
        raise
    except Exception as error:
        traceback.print_exc()
        is_mistake = isinstance(error, UserError)
        return Failure(recipe=settings.name, failure=describe(error), is_mistake=is_mistake)


def _job(data: DataSummary, recipe: Recipe, minutes: float | None) -> TrainingJob:
    start = fetch_start(recipe)
    recipe = recipe.model_copy(update={"start": recipe.start and without_secrets(recipe.start)})
    names = _start_names(start, data) if start and start.is_dir() else {}
    key = run_key(data.version, recipe, minutes, start, names)
    return TrainingJob(
        key=key,
        dataset=data.uri,
        recipe=recipe,
        start=reachable(start) if start else None,
        start_names=names,
        minutes=minutes,
        folder=Workspace.from_environment().runs / key,
        checkpoint_every_s=Limits.from_environment().checkpoint_every,
    )


def _start_names(start: Path, data: DataSummary) -> dict[str, str]:
    card = ModelFolder(start).card
    if set(card.classes) <= set(data.classes):
        return {}
    earlier = stored_dataset(card.data_version)
    return later_names(card.classes, earlier, Dataset.open(data.uri), data.renamed)


def _see_through(job: TrainingJob, training: Training) -> bool:
    """Returns whether it had finished before."""
    lock = Workspace.from_environment().home / "locks" / job.key
    with exclusively(lock, f"Another process is training run {job.key}; waiting for it."):
        if training.fresh:
            _discard(job)
        if had_finished := _last_file(job).is_file():
            note(f"Run {job.key} has finished before, so its model is used. --fresh trains anew.")
        else:
            heavy(carry_out, job.key, job=job, workers=training.workers)
    return had_finished


def _last_file(job: TrainingJob) -> Location:
    return job.folder / "search.json" if job.recipe.search else job.model_folder / CARD


def _discard(job: TrainingJob) -> None:
    """Once a pipeline run, so that a step's retry keeps what its first try has trained."""
    done = RunFolder.of().location / f"discarded-{job.key}" if RUN_VARIABLE in os.environ else None
    if not (done and done.is_file()):
        stop_work(job.key)
        job.folder.remove()
    if done:
        done.write("")


def carry_out(job: TrainingJob, workers: int) -> None:
    """The heavy part, on this machine or in a job."""
    shape = shape_of(workers)
    if job.checkpoints.files() or (job.folder / "control").files():
        note(f"Resuming run {job.key}. --fresh starts anew.")
    if workers > job.recipe.batch:
        note(f"The batch of {job.recipe.batch} leaves some of {workers} workers nothing to learn.")
    if job.recipe.search:
        from components.tune import search

        _last_file(job).write(search(job, shape).model_dump_json())
    elif not job.is_finished():
        run_work(Work(job.key, f"train {job.recipe.name}", partial(loop.train, job)), shape)
