"""What depends on how far a run has come. All of it follows the step, never the clock."""

import math
from dataclasses import dataclass

from dfpn_core.recipe import (
    FallingSchedule,
    LevelSupervision,
    PeriodicSchedule,
    Recipe,
    StepSchedule,
)
from dfpn_core.training.growth import scaled_optimiser


@dataclass(frozen=True)
class Timeline:
    """A run of `steps` steps, cut into the recipe's epochs.

    Changing the step count stretches every epoch alike, so the schedule keeps its shape.
    """

    recipe: Recipe
    steps: int

    def epoch(self, step: int) -> int:
        return step * self.recipe.epochs // self.steps

    def first_step(self, epoch: int) -> int:
        return -(-epoch * self.steps // self.recipe.epochs)

    def rate(self, step: int) -> float:
        match self.recipe.schedule:
            case FallingSchedule() as falling:
                share = self._falling_share(falling, step)
            case PeriodicSchedule(period_epochs=period, decay=decay):
                share = decay ** (self.epoch(step) % period)
            case StepSchedule(drop_epochs=drops, factor=factor):
                share = factor ** sum(self.epoch(step) >= drop for drop in drops)
        return scaled_optimiser(self.recipe).rate * share

    def restarts_optimiser(self, step: int) -> bool:
        schedule = self.recipe.schedule
        if not isinstance(schedule, PeriodicSchedule):
            return False
        before, now = (self.epoch(s) // schedule.period_epochs for s in (step - 1, step))
        return before != now

    def supervision(self, step: int) -> LevelSupervision | None:
        """None before the onset."""
        settings = self.recipe.level_supervision
        has_begun = settings.onset_epoch is not None and self.epoch(step) >= settings.onset_epoch
        return settings if has_begun else None

    def validation_steps(self, least_gap: int) -> set[int]:
        """The step counts after which to validate: the last, and others `least_gap` apart."""
        epochs, every = self.recipe.epochs, self.recipe.validation.every_epochs
        chosen = [self.steps]
        for epoch in reversed(range(every, epochs, every)):
            step = self.first_step(epoch)
            if least_gap <= step <= chosen[-1] - least_gap:
                chosen.append(step)
        return set(chosen)

    def _falling_share(self, schedule: FallingSchedule, step: int) -> float:
        warmup_steps = int(schedule.warmup_share * self.steps)
        if step < warmup_steps:
            return (step + 1) / warmup_steps
        done, length = step - warmup_steps, self.steps - warmup_steps
        cosine = (1 + math.cos(math.pi * done / length)) / 2
        fall = cosine if schedule.kind == "cosine" else 1 - done / length
        return schedule.final_share + (1 - schedule.final_share) * fall
