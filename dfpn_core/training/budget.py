"""Turning minutes into a step count with a short, timed warm-up that is then thrown away."""

import statistics
import time
from itertools import count, islice, pairwise

from dfpn_core.training.learner import Learner
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.setup import Setup
from dfpn_core.training.team import Team
from dfpn_core.training.validation import Validator

_WARMUP_SHARE, _LONGEST_WARMUP_S = 0.04, 12.0
_REPLAYED_STEPS = 4  # Replayed, so that they find the image cache warm, as most of the run will.
_TIMED_IMAGES = 6
_CALIBRATION_STEPS_WORTH = 4


def steps_within(deadline: float, setup: Setup, learner: Learner) -> int:
    """How many steps, with their validations, end at `deadline` on `time.monotonic`'s clock.

    It is the whole team's count. Those who have arrived time the share that will be theirs.
    """
    recipe, validator, team = setup.recipe, setup.validator, setup.team
    warmup_s = min(_WARMUP_SHARE * (deadline - time.monotonic()), _LONGEST_WARMUP_S)
    step_s = _time_step(warmup_s, setup, learner)
    validation_s = _time_validation(learner, validator, team) + _CALIBRATION_STEPS_WORTH * step_s
    left_s = deadline - time.monotonic()

    def fitting(validations: int) -> int:
        return max(1, int((left_s - validations * validation_s) / step_s))

    planned = Timeline(recipe, fitting(1)).validation_steps(validator.least_gap_steps)
    return team.gather(fitting(len(planned)))[0]


def _time_step(seconds: float, setup: Setup, learner: Learner) -> float:
    timeline, team = Timeline(setup.recipe, steps=1000), setup.team
    # A GPU works on one step while the host prepares the next, unless the host waits for it.
    at_once = 3 * _REPLAYED_STEPS if setup.compute.device.type == "cuda" else 1
    replayed = (step % _REPLAYED_STEPS for step in count())
    feed, ends = learner.feed(setup.data, replayed, as_if_whole=True), list[float]()
    # The clock starts after the first round, which builds the kernels.
    while not team.gather(len(ends) > 2 and ends[-1] - ends[0] > seconds)[0]:
        for passes in islice(feed, at_once):
            learner.step(1, timeline, passes)
        setup.compute.synchronise()
        ends.append(time.monotonic())
    durations = [end - start for start, end in pairwise(ends)]
    return statistics.fmean(durations[len(durations) // 3 :]) / at_once


def _time_validation(learner: Learner, validator: Validator, team: Team) -> float:
    sample = validator.records[:: max(1, len(validator.records) // (_TIMED_IMAGES * team.size))]
    if not sample:
        return 0.0
    validator.detect(learner.detector, sample[: team.size])  # Builds the kernels.
    start = time.monotonic()
    validator.detect(learner.detector, sample)
    return (
        (time.monotonic() - start) * len(validator.records) / len(sample) * team.size / team.whole
    )
