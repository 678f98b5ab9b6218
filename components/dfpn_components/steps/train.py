"""The train step: a dataset and a recipe become a model folder, by a search if it has one."""

from pathlib import Path

from dfpn_components.cluster.executor import Job
from dfpn_components.cluster.stopping import Stop
from dfpn_components.context import Context
from dfpn_components.request import Request
from dfpn_components.results import Search, Trained
from dfpn_components.storage.datasets import stored_dataset
from dfpn_components.storage.locks import exclusively
from dfpn_components.storage.training_runs import SEARCH, run_folder
from dfpn_components.training.job import train_on
from dfpn_components.training.starts import fetch_start, fitted_to_start
from dfpn_components.training.variants import variant_for
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.data.renames import later_names
from dfpn_core.errors import TRAIN_ANEW, UserError
from dfpn_core.links import public_part
from dfpn_core.models.folder import CARD, ModelFolder
from dfpn_core.recipe import Recipe
from dfpn_core.recipes import as_yaml, load_recipe
from dfpn_core.search.space import Space
from dfpn_core.storage import moved, read_json
from dfpn_core.training.job import TrainingJob, run_key


def train(context: Context, data: DataSummary, recipe: str, request: Request) -> Trained:
    """Train, or resume or return the run that has the same key. `recipe` is for `load_recipe`."""
    settings = load_recipe(recipe, request.overrides)
    if settings.search:
        _require_searchable(context, data, settings, request.name)
    elif not data.splits["val"].objects:
        context.events.note("This data has no object in a val split, so the model is not scored.")
    start = fetch_start(context, settings)
    if (fitted := fitted_to_start(settings, start)) != settings:
        kept = (
            f"model.{key}={value}"
            for key, value in fitted.model
            if (key, value) not in settings.model
        )
        context.events.note(f"It keeps its start's network: {', '.join(kept)}.")
    job = _job(context, data, fitted, request, start)
    with context.claiming(job.folder):
        job.start = context.executor.share(start) if start else None
        reused = _run_unless_finished(context, job, request.workers)
        search = _finished_search(context, job, request.name) if settings.search else None
        own = (search.best.model if search else None) or job.model_folder
        model = variant_for(context, own, settings, data.uri)
    card = ModelFolder(context.workspace.fetch(model)).card
    return Trained(
        model=model,
        recipe=settings.name,
        steps=card.recipe.steps or card.step,
        reused=reused,
        protocol=card.protocol,
        metrics=card.metrics,
        search=search,
    )


def _require_searchable(context: Context, data: DataSummary, recipe: Recipe, name: str) -> None:
    """Try the data, the space and MLflow before any training."""
    if not data.splits["val"].objects:
        raise UserError("A search compares its trials on val, and this data has no object there.")
    Space.of(recipe)
    context.registry.experiment(name)


def _job(
    context: Context, data: DataSummary, recipe: Recipe, request: Request, start: Path | None
) -> TrainingJob:
    recipe = recipe.model_copy(update={"start": recipe.start and public_part(recipe.start)})
    names = _start_names(context, start, data) if start and start.is_dir() else {}
    key = run_key(data.version, recipe, request.minutes, start, names)
    return TrainingJob(
        key=key,
        dataset=data.uri,
        recipe=recipe,
        start_names=names,
        minutes=request.minutes,
        folder=run_folder(context.workspace, key, context.run if request.fresh else None),
        checkpoint_every_s=context.workspace.limits.checkpoint_every,
    )


def _start_names(context: Context, start: Path, data: DataSummary) -> dict[str, str]:
    card = ModelFolder(start).card
    if set(card.classes) <= set(data.classes):
        return {}
    earlier = stored_dataset(context.workspace, card.data_version)
    return later_names(card.classes, earlier, Dataset.open(data.uri), data.renamed)


def _run_unless_finished(context: Context, job: TrainingJob, workers: int) -> bool:
    """Returns whether it had finished before."""
    name, events, searches = job.folder.name, context.events, job.recipe.search is not None
    waiting = f"Another process is training run {name}; waiting for it."
    with exclusively(context.workspace.locks / name, events, waiting):
        if (job.folder / SEARCH if searches else job.model_folder / CARD).is_file():
            events.note(
                f"Run {name} has finished before, so its model is used. --fresh trains anew."
            )
            return True
        arguments = {"job": job, "workers": workers}
        with Stop.of(job.folder).on_signals(events):
            context.executor.run_job(Job(train_on, arguments, name, searches or workers > 1))
    return False


def _finished_search(context: Context, job: TrainingJob, name: str) -> Search:
    """The winner's recipe and the plot follow from the record, so they are written anew."""
    # Plain training waits for neither MLflow nor matplotlib.
    from dfpn_components.registry.searches import log_search
    from dfpn_components.report.charts import search_chart

    search = read_json(job.folder / SEARCH, Search, TRAIN_ANEW)
    search = moved(search, search.recipe.parent, job.folder)
    search.recipe.write(as_yaml(Space.of(job.recipe).recipe_at(search.best.settings)))
    search.plot.write(search_chart(search))
    log_search(context.registry, search, job, name)
    return search
