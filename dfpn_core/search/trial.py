"""One run of a search: it starts from its trunk, and may be stopped at a rung."""

import json
import statistics
from collections.abc import Generator
from contextlib import closing

from pydantic import BaseModel

from dfpn_core.errors import TRAIN_ANEW
from dfpn_core.hashing import content_name
from dfpn_core.location import CacheSpace, Location
from dfpn_core.search.results import TrialState
from dfpn_core.search.space import trunk_of
from dfpn_core.storage import read_json
from dfpn_core.training.checkpoint import Checkpoints
from dfpn_core.training.history import DivergedError
from dfpn_core.training.job import TrainingJob
from dfpn_core.training.loop import Progress, Run
from dfpn_core.training.team import Team

_FEWEST_RIVALS = 2


class TrialEnd(BaseModel):
    state: TrialState
    first_step: int
    last_step: int
    steps: int  # Of the whole run.
    choice: float  # AP on the choosing images, when it ended.


class Trial(BaseModel):
    job: TrainingJob
    search_folder: Location
    fork_epochs: tuple[int, ...]
    rung_epochs: tuple[int, ...]
    is_control: bool = False

    @property
    def end_file(self) -> Location:
        return self.job.folder / "end.json"

    def end(self) -> TrialEnd | None:
        return read_json(self.end_file, TrialEnd, TRAIN_ANEW) if self.end_file.is_file() else None


def train_trial(trial: Trial, team: Team, cache: CacheSpace) -> Generator[Progress, None, None]:
    """Until its onset a trial is its trunk: it skips what others have trained, and leaves forks."""
    run, recipe = Run(trial.job, team, cache), trial.job.recipe
    timeline, onset = run.timeline, recipe.level_supervision.onset_epoch
    onset_step = timeline.steps if onset is None else timeline.first_step(onset)
    trunk = trunk_of(recipe).model_copy(update={"steps": timeline.steps}).model_dump(mode="json")
    forks = Checkpoints(trial.search_folder / "forks" / content_name([trunk]))
    if not run.resume(run.checkpoints) and run.resume(forks, latest_step=onset_step):
        run.history.first_step = run.history.step

    fork_steps = {
        step for step in map(timeline.first_step, trial.fork_epochs) if step <= onset_step
    }
    rungs = {
        timeline.first_step(epoch): trial.search_folder / "rungs" / str(epoch)
        for epoch in trial.rung_epochs
        if (onset or 0) < epoch < recipe.epochs
    }
    state: TrialState = "finished"
    choice = 0.0
    try:
        with closing(run.steps()) as steps:
            for progress in steps:
                if progress.step in fork_steps:
                    run.save(forks, prune=False)
                yield progress
                if progress.step in rungs and progress.step < timeline.steps:
                    choice = run.choice()
                    if _is_behind(trial, rungs[progress.step], choice, team):
                        state = "stopped"
                        break
    except DivergedError:
        if trial.is_control:
            raise
        state, choice = "diverged", 0.0
    if state == "finished":
        run.write_model()
        choice = run.history.best_choice
    if team.leads:
        span = {"first_step": run.history.first_step, "last_step": run.history.step}
        end = TrialEnd(state=state, steps=timeline.steps, choice=choice, **span)
        trial.end_file.write(end.model_dump_json())
    run.clear_checkpoints()


def _is_behind(trial: Trial, rung: Location, choice: float, team: Team) -> bool:
    """Whether it is below the median of the runs that were scored at the same epoch."""

    def decide() -> bool:
        (own := rung / f"{trial.job.key}.score").write(json.dumps([choice]))
        others = (file for file in rung.files(r".*\.score") if file != own)
        rivals = [read_json(file, tuple[float], TRAIN_ANEW)[0] for file in others]
        return len(rivals) >= _FEWEST_RIVALS and choice < statistics.median(rivals)

    return team.agree(decide) and not trial.is_control
