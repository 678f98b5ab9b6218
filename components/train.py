"""The train step: a dataset and a recipe become a model folder, by a search if it has one."""

import traceback
from functools import partial
from pathlib import Path

from components.claims import claiming
from components.cluster.capacity import shape_of
from components.cluster.jobs import heavy
from components.cluster.workers import Work, run_work
from components.events import note
from components.handover import describe
from components.ingest import stored_dataset
from components.locks import exclusively
from components.models import reachable
from components.restate import restated
from components.results import Failure, Plan, Search, Trained, Training
from components.runs import SEARCH, run_folder
from components.starts import fetch_start
from components.stopping import Stop
from components.workspace import Limits, Workspace
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.data.renames import later_names
from dfpn_core.errors import TRAIN_ANEW, ServiceError, UserError
from dfpn_core.links import public_part
from dfpn_core.location import Location
from dfpn_core.models.folder import CARD, ModelFolder
from dfpn_core.recipe import Recipe
from dfpn_core.recipes import load_recipe
from dfpn_core.storage import moved, read_json
from dfpn_core.training import loop
from dfpn_core.training.checkpoint import Checkpoints
from dfpn_core.training.job import TrainingJob, run_key


def train(data: DataSummary, recipe: Recipe, training: Training, name: str = "dfpn") -> Trained:
    """Train, or resume or return the run that has the same key. A search is logged under `name`."""
    if recipe.search:
        from components import tune  # Plain training waits for neither MLflow nor matplotlib.

        tune.require_searchable(data, recipe, name)
    elif not data.splits["val"].objects:
        note("This data has no object in a val split, so the model is not scored.")
    start = fetch_start(recipe)
    job, search = _job(data, recipe, training, start), None
    with claiming(job.folder):
        job.start = reachable(start) if start else None
        reused = _see_through(job, training.workers)
        if recipe.search:
            search = read_json(_last_file(job), Search, TRAIN_ANEW)
            search = moved(search, search.recipe.parent, job.folder)
            tune.present(search, job)
            tune.log(search, job, name)
        own = (search.best.model if search else None) or job.model_folder
        model = restated(own, recipe, data.uri)
    card = ModelFolder(Workspace.from_environment().fetch(model)).card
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


def _job(data: DataSummary, recipe: Recipe, training: Training, start: Path | None) -> TrainingJob:
    recipe = recipe.model_copy(update={"start": recipe.start and public_part(recipe.start)})
    names = _start_names(start, data) if start and start.is_dir() else {}
    key = run_key(data.version, recipe, training.minutes, start, names)
    return TrainingJob(
        key=key,
        dataset=data.uri,
        recipe=recipe,
        start_names=names,
        minutes=training.minutes,
        folder=run_folder(key, training.fresh),
        checkpoint_every_s=Limits.from_environment().checkpoint_every,
    )


def _start_names(start: Path, data: DataSummary) -> dict[str, str]:
    card = ModelFolder(start).card
    if set(card.classes) <= set(data.classes):
        return {}
    earlier = stored_dataset(card.data_version)
    return later_names(card.classes, earlier, Dataset.open(data.uri), data.renamed)


def _see_through(job: TrainingJob, workers: int) -> bool:
    """Returns whether it had finished before."""
    name = job.folder.name
    lock = Workspace.from_environment().locks / name
    with exclusively(lock, f"Another process is training run {name}; waiting for it."):
        if had_finished := _last_file(job).is_file():
            note(f"Run {name} has finished before, so its model is used. --fresh trains anew.")
        else:
            with Stop.of(job.folder).on_signals():
                heavy(carry_out, name, job=job, workers=workers)
    return had_finished


def _last_file(job: TrainingJob) -> Location:
    return job.folder / SEARCH if job.recipe.search else job.model_folder / CARD


def carry_out(job: TrainingJob, workers: int) -> None:
    """The heavy part, on this machine or in a job, which may outlive its step."""
    with claiming(job.folder):
        shape = shape_of(workers)
        if Checkpoints(job.checkpoints).steps() or (job.folder / "control").files():
            note(f"Resuming run {job.folder.name}. --fresh starts anew.")
        if workers > job.recipe.batch:
            batch = job.recipe.batch
            note(f"The batch of {batch} leaves some of {workers} workers nothing to learn.")
        if job.recipe.search:
            from components.tune import search

            _last_file(job).write(search(job, shape).model_dump_json())
        elif not job.is_finished():
            task = f"train {job.recipe.name}"
            run_work(Work(job.folder, task, partial(loop.train, job), Stop.of(job.folder)), shape)
