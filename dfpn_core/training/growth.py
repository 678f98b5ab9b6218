"""How far the batch grows with the workers, and what that does to the optimiser."""

import math

from dfpn_core.recipe import OptimiserSettings, Recipe

# The largest batch that wastes no samples grows about as the root of a run's length.
# So a batch that has grown g times must leave g times these steps.
_STEPS_A_GROWTH = 500


def may_grow(recipe: Recipe, workers: int) -> bool:
    """A step count is one of a given batch."""
    return recipe.batch_growth == "auto" and recipe.steps is None and workers > 1


def growth_for(steps: int, workers: int) -> int:
    """For a run that has `steps` at the recipe's own batch."""
    return min(max(1, math.isqrt(steps // _STEPS_A_GROWTH)), workers)


def scaled_optimiser(recipe: Recipe) -> OptimiserSettings:
    """SGD's rate grows with the batch, and the others' with its root.

    Their decay takes the other root, so that weights shrink as much for each sample.
    """
    settings, growth = recipe.optimiser, recipe.growth
    factor = growth if settings.kind == "sgd" else math.sqrt(growth)
    decay = settings.weight_decay * growth / factor
    return settings.model_copy(update={"rate": settings.rate * factor, "weight_decay": decay})
