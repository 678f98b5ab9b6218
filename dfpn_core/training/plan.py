"""What a run fixes once, at its start, whoever resumes it: its batch and its step count."""

import time

from pydantic import BaseModel

from dfpn_core.errors import TRAIN_ANEW
from dfpn_core.location import CacheSpace
from dfpn_core.storage import read_json
from dfpn_core.training.budget import steps_within
from dfpn_core.training.growth import growth_for, may_grow
from dfpn_core.training.job import TrainingJob
from dfpn_core.training.setup import Setup
from dfpn_core.training.team import Team


class _Plan(BaseModel):
    steps: int
    batch_growth: int


def planned(job: TrainingJob, team: Team, cache: CacheSpace) -> tuple[Setup, int]:
    """The run's setup and steps. They are for the whole team, also while some are missing."""
    deadline = job.minutes and time.monotonic() + 60 * job.minutes
    if team.broadcast(job.plan_file.is_file):
        plan = read_json(job.plan_file, _Plan, TRAIN_ANEW)
        return Setup(job, team, cache, plan.batch_growth), plan.steps

    def steps_of(setup: Setup, may_compile: bool) -> int:
        if not deadline:
            return setup.steps
        return steps_within(deadline, setup, setup.new_learner(may_compile))

    setup = Setup(job, team, cache, job.recipe.growth)
    if may_grow(job.recipe, team.whole):
        # Compiling waits until the shapes are known. Like growing, it can only add samples.
        growth = growth_for(steps_of(setup, may_compile=False), team.whole)
        setup = Setup(job, team, cache, growth) if growth > 1 else setup
    plan = _Plan(steps=steps_of(setup, may_compile=True), batch_growth=setup.recipe.growth)
    if team.is_leader:
        job.plan_file.write(plan.model_dump_json())
    return setup, plan.steps
