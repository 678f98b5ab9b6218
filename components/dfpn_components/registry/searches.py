"""A search's record in MLflow."""

from dfpn_components.registry.tracking import Registry
from dfpn_components.results import Search
from dfpn_core.hashing import content_name
from dfpn_core.training.job import TrainingJob


def log_search(registry: Registry, search: Search, job: TrainingJob, name: str) -> None:
    """A parent run, with a child for the control and for each trial."""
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
