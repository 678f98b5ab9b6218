"""The search: one trunk, trials forked from it under Ray Tune, and a winner that has earned it."""

from dfpn_components.cluster.capacity import Shape
from dfpn_components.cluster.machines import Machines
from dfpn_components.cluster.searchers import point_of
from dfpn_components.cluster.tuner import run_trials, work_of
from dfpn_components.cluster.work import run_work
from dfpn_components.results import Search
from dfpn_components.training.search_files import PLOT, WINNER
from dfpn_core.data.dataset import Dataset
from dfpn_core.hashing import content_name
from dfpn_core.recipe import Recipe
from dfpn_core.search.ranking import rank
from dfpn_core.search.space import Point, Space
from dfpn_core.search.trial import Report, Trial
from dfpn_core.training.job import TrainingJob

# Of a budget in minutes: starting Ray, and each trial's own start and validation.
_OVERHEAD_SHARE = 0.1


def search(machines: Machines, job: TrainingJob, shape: Shape) -> Search:
    space = Space.of(job.recipe)
    minutes = job.minutes and job.minutes * (1 - _OVERHEAD_SHARE) / space.cost
    control = _trial(job, space, space.control, "control", minutes)
    machines.events.note(f"Searching with a control and {space.trials} trials.")
    if not control.end():
        run_work(machines, work_of(control, "control", lambda: True), shape)
    end = control.reports()[-1]

    def trial_at(point: Point) -> Trial:
        plan = {} if "batch_growth" in point else {"batch_growth": end.batch_growth}
        plan |= {"steps": end.steps} if job.minutes else {}
        recipe = space.recipe_at(point).model_copy(update=plan)
        return _trial(job, space, recipe, f"trial-{content_name([point])}", None)

    runs: list[tuple[Point, Trial, Report]] = [({}, control, end)]
    grid = run_trials(machines, space, control, trial_at, shape)
    for result in map(grid.__getitem__, range(len(grid))):
        point = point_of(space, result.config or {})
        runs.append((point, trial_at(point), Report.model_validate(result.metrics)))
    ranking = rank(Dataset.open(job.dataset), runs)
    for folder in job.folder / "forks", *(trial.job.checkpoints for _, trial, _ in runs):
        folder.remove()
    return Search(
        **dict(ranking),
        steps_trained=sum(run.last_step - run.first_step for run in ranking.runs),
        steps_without_sharing=sum(trial.steps for trial in ranking.trials),
        recipe=job.folder / WINNER,
        plot=job.folder / PLOT,
    )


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
