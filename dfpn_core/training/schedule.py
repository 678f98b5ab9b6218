"""What depends on how far a run has come. All of it follows the step, never the clock."""

import math
from dataclasses import dataclass

from dfpn_core.recipe import Recipe


@dataclass(frozen=True)
class Timeline:
    """A run of `steps` steps, cut into the recipe's epochs.

    Changing the step count stretches every epoch alike, so the schedule keeps its shape.
    """

    recipe: Recipe
    steps: int

    def epoch(self, step: int) -> int:
        return step * self.recipe.epochs // self.steps

    def rate(self, step: int) -> float:
        schedule = self.recipe.schedule
        warmup_steps = int(schedule.warmup_share * self.steps)
        if step < warmup_steps:
            return self.recipe.optimiser.rate * (step + 1) / warmup_steps
        fall = (1 + math.cos(math.pi * (step - warmup_steps) / (self.steps - warmup_steps))) / 2
        share = schedule.final_share + (1 - schedule.final_share) * fall
        return self.recipe.optimiser.rate * share

    def supervises_levels(self, step: int) -> bool:
        onset = self.recipe.level_supervision.onset_epoch
        return onset is not None and self.epoch(step) >= onset

    def validation_steps(self, least_gap: int) -> set[int]:
        """The step counts after which to validate: the last, and others `least_gap` apart."""
        epochs, every = self.recipe.epochs, self.recipe.validation.every_epochs
        chosen = [self.steps]
        for epoch in reversed(range(every, epochs, every)):
            step = -(-epoch * self.steps // epochs)
            if least_gap <= step <= chosen[-1] - least_gap:
                chosen.append(step)
        return set(chosen)
