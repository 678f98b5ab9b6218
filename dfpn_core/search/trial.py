"""One run of a search: it starts from its trunk, and reports its AP at each rung."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import Literal

from pydantic import BaseModel
from pydantic_core import to_json

from dfpn_core.errors import TRAIN_ANEW
from dfpn_core.hashing import content_name
from dfpn_core.location import CacheSpace, Location
from dfpn_core.search.space import trunk_of
from dfpn_core.storage import read_json
from dfpn_core.training.checkpoint import Checkpoints
from dfpn_core.training.history import DivergedError
from dfpn_core.training.job import TrainingJob
from dfpn_core.training.loop import Progress, Run
from dfpn_core.training.team import Team

State = Literal["running", "finished", "diverged"]


class Report(BaseModel):
    state: State
    epoch: int  # A rung's, or at the end the recipe's last.
    AP: float  # Of the common classes, on the selection images.
    first_step: int
    last_step: int
    steps: int  # Of the whole run.
    batch_growth: int = 1


class Trial(BaseModel):
    job: TrainingJob
    search_folder: Location
    fork_epochs: tuple[int, ...]
    rung_epochs: tuple[int, ...]
    is_control: bool = False

    @property
    def _reports_file(self) -> Location:
        return self.job.folder / "reports.json"

    def reports(self) -> list[Report]:
        file = self._reports_file
        return read_json(file, list[Report], TRAIN_ANEW) if file.is_file() else []

    def end(self) -> Report | None:
        return next((report for report in self.reports() if report.state != "running"), None)

    def add(self, report: Report) -> None:
        """A run that resumes from before a rung passes it again."""
        by_epoch = {one.epoch: one for one in [*self.reports(), report]}
        self._reports_file.write(to_json(list(by_epoch.values())))


def train_trial(
    trial: Trial, team: Team, cache: CacheSpace, goes_on: Callable[[], bool] = lambda: True
) -> Generator[Progress, None, None]:
    """Until its onset a trial is its trunk: it skips what others have trained, and leaves forks.

    After each rung's report the leader asks if it `goes_on`. If not, it pauses with a checkpoint.
    """
    run, recipe = Run(trial.job, team, cache), trial.job.recipe
    timeline, onset = run.timeline, recipe.level_supervision.onset_epoch
    onset_step = timeline.steps if onset is None else timeline.first_step(onset)
    plan = {"steps": timeline.steps, "batch_growth": timeline.recipe.growth}
    trunk = trunk_of(recipe).model_copy(update=plan).model_dump(mode="json")
    forks = Checkpoints(trial.search_folder / "forks" / content_name([trunk]))
    if not run.resume(run.checkpoints) and run.resume(forks, latest_step=onset_step):
        run.history.first_step = run.history.step

    fork_steps = {
        step for step in map(timeline.first_step, trial.fork_epochs) if step <= onset_step
    }
    rungs = {timeline.first_step(e): e for e in trial.rung_epochs if e > (onset or 0)}

    def report(state: State, epoch: int, ap: float) -> None:
        if team.is_leader:
            span = {"first_step": run.history.first_step, "last_step": run.history.step}
            trial.add(Report(state=state, epoch=epoch, AP=ap, **plan, **span))

    try:
        with closing(run.steps()) as steps:
            for progress in steps:
                if progress.step in fork_steps:
                    run.save(forks, prune=False)
                yield progress
                if progress.step in rungs and progress.step < timeline.steps:
                    report("running", rungs[progress.step], run.selection_ap())
                    if not team.broadcast(goes_on):
                        return
    except DivergedError:
        if trial.is_control:
            raise
        report("diverged", recipe.epochs, 0.0)
    else:
        run.write_model()
        report("finished", recipe.epochs, run.history.best_selection_ap)
    run.clear_checkpoints()
