"""The search: one trunk, trials forked from it under Ray Tune, and a winner that has earned it."""

from components.cluster.capacity import Shape
from components.cluster.session import connected
from components.events import note
from components.report.charts import search_chart
from components.results import Search, Trained
from components.runs import SEARCH
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.errors import UserError
from dfpn_core.hashing import content_name
from dfpn_core.location import Location
from dfpn_core.models.folder import FILES
from dfpn_core.outputs import OutputFolder
from dfpn_core.recipe import Recipe
from dfpn_core.recipes import as_yaml
from dfpn_core.search.ranking import rank
from dfpn_core.search.space import Point, Space
from dfpn_core.search.trial import Trial
from dfpn_core.training.job import TrainingJob

# Of a budget in minutes: starting Ray, and each trial's own start and validation.
_OVERHEAD_SHARE = 0.1
_RECIPE, _PLOT = "winner.yaml", "search.svg"


def require_searchable(data: DataSummary, recipe: Recipe, experiment: str) -> None:
    """Try the data, the space and MLflow before any training."""
    from components.registry.tracking import Registry  # A job needs no MLflow.

    if not data.splits["val"].objects:
        raise UserError("A search compares its trials on val, and this data has no object there.")
    Space.of(recipe)
    Registry().experiment(experiment)


def search(job: TrainingJob, shape: Shape) -> Search:
    space = Space.of(job.recipe)
    minutes = job.minutes and job.minutes * (1 - _OVERHEAD_SHARE) / space.cost
    control = _trial(job, space, space.control, "control", minutes)

    def trial_at(point: Point) -> Trial:
        recipe, end = space.recipe_at(point), control.end()
        if end and job.minutes:
            recipe = recipe.model_copy(update={"steps": end.steps})
        return _trial(job, space, recipe, f"trial-{content_name([point])}", None)

    note(f"Searching with a control and {space.trials} trials.")
    with connected():
        # Ray reads its settings when it is first imported.
        from components.cluster.tuner import run_trials, work_of
        from components.cluster.workers import run_work
        from components.proposals import Proposals

        if not control.end():
            run_work(work_of(control, "control"), shape)
        proposals = Proposals(space, job.folder)
        run_trials(proposals, trial_at, shape)

    ranking = rank(Dataset.open(job.dataset), control, [(p, trial_at(p)) for p in proposals.points])
    result = Search(
        **dict(ranking),
        steps_trained=sum(run.last_step - run.first_step for run in ranking.runs),
        steps_without_sharing=sum(trial.steps for trial in ranking.trials),
        recipe=job.folder / _RECIPE,
        plot=job.folder / _PLOT,
    )
    (job.folder / "forks").remove()
    return result


def present(search: Search, job: TrainingJob) -> None:
    """Write the winner's recipe and the plot. They follow from the record, so none is trusted."""
    search.recipe.write(as_yaml(Space.of(job.recipe).recipe_at(search.best.settings)))
    search.plot.write(search_chart(search))


def log(search: Search, job: TrainingJob, name: str) -> None:
    """A parent run, with a child for the control and for each trial."""
    from components.registry.tracking import Registry

    registry = Registry()
    identity = content_name([job.folder.name, search.reason, [run.metrics for run in search.runs]])
    if registry.has_run(name, identity):
        return
    totals = {
        "steps_trained": search.steps_trained,
        "steps_without_sharing": search.steps_without_sharing,
    }
    parameters = {"recipe": job.recipe.name, "run_key": job.key, "winner": search.winner}
    with registry.run(name, f"search {job.recipe.name}", identity) as parent:
        parent.log(parameters, {key: [(0, value)] for key, value in totals.items()})
        parent.attach(search.recipe, search.plot)
        for trial in search.runs:
            metrics = trial.metrics | {"gain": trial.gain.value if trial.gain else None}
            curves = {k: [(trial.last_step, v)] for k, v in metrics.items() if v is not None}
            span = {
                "state": trial.state,
                "first_step": trial.first_step,
                "last_step": trial.last_step,
            }
            with registry.run(name, trial.name, parent=parent) as child:
                child.log(trial.settings | span, curves)


def output_folder(folder: Location) -> OutputFolder:
    return OutputFolder(folder, "tune", [*(f"model/{n}" for n in FILES), _RECIPE, _PLOT, SEARCH])


def copy_results(trained: Trained, folder: Location) -> Trained:
    """The winner's model folder, its recipe, the plot and the ranking."""
    assert trained.search
    for name in FILES:
        (folder / "model" / name).write((trained.model / name).read_bytes())
    copies = {key: folder / getattr(trained.search, key).name for key in ("recipe", "plot")}
    for key, copy in copies.items():
        copy.write(getattr(trained.search, key).read_bytes())
    search = trained.search.model_copy(update=copies)
    (folder / SEARCH).write(search.model_dump_json(indent=2))
    return trained.model_copy(update={"model": folder / "model", "search": search})


def _trial(
    job: TrainingJob, space: Space, recipe: Recipe, name: str, minutes: float | None
) -> Trial:
    own = {
        "key": f"{job.key}-{name}",
        "recipe": recipe,
        "minutes": minutes,
        "folder": job.folder / name,
    }
    return Trial(
        job=job.model_copy(update=own),
        search_folder=job.folder,
        fork_epochs=space.onsets,
        rung_epochs=space.rung_epochs,
        is_control=name == "control",
    )
