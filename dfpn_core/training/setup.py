"""What one worker of a run trains with, at one size of batch."""

import math
from functools import cached_property

from dfpn_core.data.batches import TrainingData
from dfpn_core.data.dataset import Dataset
from dfpn_core.device import Compute
from dfpn_core.location import CacheSpace
from dfpn_core.models.folder import ModelFolder
from dfpn_core.training.compiling import forget_other_networks, is_compiled
from dfpn_core.training.job import TrainingJob
from dfpn_core.training.learner import Learner
from dfpn_core.training.memory import largest_pass
from dfpn_core.training.starting import starting_detector
from dfpn_core.training.team import Team
from dfpn_core.training.validation import Validator


class Setup:
    def __init__(self, job: TrainingJob, team: Team, cache: CacheSpace, growth: int) -> None:
        self._job, self.team, self.compute = job, team, Compute.choose(job.recipe.precision)
        self.recipe = recipe = job.recipe.model_copy(update={"batch_growth": growth})
        self.start = start = job.start.fetched(cache.folder / "fetched") if job.start else None
        earlier = ModelFolder(start).card.framing if start and start.is_dir() else None
        self.data = TrainingData(Dataset.open(job.dataset), recipe, cache, earlier)
        self.validator = Validator(self.data, recipe, team)
        # The recipe's own length, which a budget in minutes replaces.
        self.steps = recipe.steps or recipe.epochs * self.data.order.steps_a_pass

    def new_learner(self, may_compile: bool = True) -> Learner:
        job, recipe = self._job, self.recipe.model_copy(update={"micro_batch": self._micro_batch})
        detector = starting_detector(recipe, self.data.dataset.classes, self.start, job.start_names)
        learner = Learner(detector, recipe, self.compute, self.team)
        if may_compile and is_compiled(recipe, self.compute, self.steps, job.minutes):
            shapes = (
                recipe.input,
                recipe.global_batch,
                recipe.micro_batch,
                self.data.dataset.classes,
            )
            forget_other_networks(recipe.model, recipe.precision, *shapes)
            detector.compile_network()
        return learner

    @cached_property
    def _micro_batch(self) -> int | None:
        recipe, team = self.recipe, self.team
        if recipe.micro_batch or self.compute.device.type != "cuda":
            return recipe.micro_batch
        most = min(recipe.batch, math.ceil(recipe.global_batch / team.size))
        return min(team.gather(largest_pass(most, recipe, self.data, self.compute)))
