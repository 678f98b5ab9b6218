"""The training loop. It knows nothing of who started it: it is given its team."""

import copy
import time
from collections.abc import Generator, Iterator
from typing import NamedTuple

from dfpn_core.allocator import keep_freed_memory
from dfpn_core.data.framing import Framing
from dfpn_core.detections import Detections
from dfpn_core.errors import DamagedError
from dfpn_core.location import CacheSpace
from dfpn_core.training.checkpoint import BackgroundSaver, Checkpoints, Snapshot
from dfpn_core.training.history import History
from dfpn_core.training.job import TrainingJob
from dfpn_core.training.plan import planned
from dfpn_core.training.result import write_result
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.team import Team

_CURVE_POINTS, _LONGEST_LOG_GAP = 200, 50


class Progress(NamedTuple):
    step: int
    steps: int
    loss: float | None
    val_ap: float | None
    batch: int
    images_per_second: float
    seconds_left: float
    framing: Framing
    framing_remark: str | None
    checkpoint_problem: str | None


def train(job: TrainingJob, team: Team, cache: CacheSpace) -> Generator[Progress, None, None]:
    """Train, from the job's checkpoint if it has one, and write its model folder."""
    run = Run(job, team, cache)
    run.resume(run.checkpoints)
    yield from run.steps()
    run.write_model()
    run.clear_checkpoints()


class Run:
    """One worker's part in a run. Every worker makes the same calls; only the leader writes."""

    def __init__(self, job: TrainingJob, team: Team, cache: CacheSpace) -> None:
        keep_freed_memory()
        setup, steps = planned(job, team, cache)
        self._job, self._team, self._compute, self._start = job, team, setup.compute, setup.start
        self._data, self._validator = setup.data, setup.validator
        self.timeline = Timeline(setup.recipe, steps)
        self._learner, self.history = setup.new_learner(), History()
        self.checkpoints, self._saver = Checkpoints(job.checkpoints), BackgroundSaver()
        self._best_found: list[Detections] | None = None
        self._damage: str | None = None

    def resume(self, checkpoints: Checkpoints, latest_step: int | None = None) -> bool:
        """Go on from the newest sound checkpoint up to `latest_step`; say whether there was one."""
        last = self.timeline.steps if latest_step is None else latest_step
        steps = self._team.broadcast(lambda: [step for step in checkpoints.steps() if step <= last])
        for step in reversed(steps):
            try:
                state = checkpoints.load(step)
            except DamagedError as error:
                self._damage = f"{error.file} is damaged, so training goes on from before it."
                continue
            self._learner.load_state_dict(state["learner"])
            self.history = History(**state["history"])
            return True
        return False

    def steps(self) -> Generator[Progress, None, None]:
        """Closing the generator early saves a checkpoint of the step that it has reached."""
        steps = range(self.history.step, self.timeline.steps)
        began = saved = time.monotonic()
        for _ in self._learn(steps):
            is_due = time.monotonic() - saved >= self._job.checkpoint_every_s
            if is_due and not self._saver.is_busy:
                self.save(self.checkpoints, prune=True)
                saved = time.monotonic()
            try:
                yield self._progress((time.monotonic() - began) / (self.history.step - steps.start))
            except GeneratorExit:
                self.save(self.checkpoints, prune=True)
                self._saver.wait()
                raise

    def save(self, checkpoints: Checkpoints, prune: bool) -> None:
        if self._team.is_leader:
            state = {"learner": self._learner.state_dict(), "history": vars(self.history)}
            self._saver.start(checkpoints, self.history.step, Snapshot.of(state), prune)

    def selection_ap(self) -> float:
        """The weights' AP now, on the selection images. It changes nothing in the run."""
        return self._validator.selection_ap(self._learner.result(self._data, self.history.step))

    def write_model(self) -> None:
        if (found := self._best_found) is None:  # The best epoch came before the checkpoint.
            best = copy.deepcopy(self._learner.detector)
            best.load_state_dict(self.history.best_weights)
            found = self._validator.detect(best, self._validator.records)
        if self._team.is_leader:
            write_result(self._job, self._data, self.timeline, self.history, found, self._start)

    def clear_checkpoints(self) -> None:
        if self._team.is_leader:
            self._saver.wait()
            self.checkpoints.folder.remove()

    def _learn(self, steps: range) -> Iterator[None]:
        learner, history, timeline = self._learner, self.history, self.timeline
        validation_steps = timeline.validation_steps(self._validator.least_gap_steps)
        log_gap = min(max(1, timeline.steps // _CURVE_POINTS), _LONGEST_LOG_GAP)
        keep_last = self._job.recipe.validation.keep == "last"
        for step, passes in zip(steps, learner.feed(self._data, steps), strict=True):
            history.unlogged.append(learner.step(step, timeline, passes))
            history.step = step + 1
            validating = history.step in validation_steps
            if validating or history.step % log_gap == 0:
                history.log_steps(timeline.rate(step), self._team, self._compute.device)
            if validating:
                result = learner.result(self._data, history.step)
                validation = self._validator(result)
                history.log_validation(validation, result, keep_last)
                if history.best_step == history.step:
                    self._best_found = validation.found
            yield

    def _progress(self, step_s: float) -> Progress:
        return Progress(
            self.history.step,
            self.timeline.steps,
            self.history.latest("loss"),
            self.history.latest("val/AP"),
            batch=self.timeline.recipe.global_batch,
            images_per_second=self.timeline.recipe.global_batch / step_s,
            seconds_left=(self.timeline.steps - self.history.step) * step_s,
            framing=self._data.framing,
            framing_remark=self._data.views.remark,
            checkpoint_problem=self._saver.problem or self._damage,
        )
