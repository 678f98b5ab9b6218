"""Fitting a forward pass to the GPU's memory. The batch stays the recipe's."""

import gc

import torch

from dfpn_core.data.batches import TrainingData
from dfpn_core.device import Compute
from dfpn_core.errors import UserError
from dfpn_core.recipe import Recipe
from dfpn_core.training.learner import Learner
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.starting import starting_detector
from dfpn_core.training.team import Team

_USABLE_SHARE = 0.8  # The rest is for fuller images, validation and the allocator's gaps.


def largest_pass(most: int, recipe: Recipe, data: TrainingData, compute: Compute) -> int:
    """The most images, halving from `most`, that a throwaway learner can take at once."""
    plain = {"batch_growth": 1, "compile": "never"}
    while not _fits(recipe.model_copy(update=plain | {"batch": most}), data, compute):
        if most == 1:
            raise UserError(
                "One image does not fit in the GPU's memory. Use a smaller model or input."
            )
        most = (most + 1) // 2
    return most


def _fits(recipe: Recipe, data: TrainingData, compute: Compute) -> bool:
    _allow(_USABLE_SHARE, compute)
    try:
        _take_steps(recipe, data, compute)
    except torch.OutOfMemoryError:
        return False
    finally:
        gc.collect()
        torch.cuda.empty_cache()
        _allow(1.0, compute)
    return True


def _take_steps(recipe: Recipe, data: TrainingData, compute: Compute) -> None:
    learner = Learner(
        starting_detector(recipe, data.dataset.classes, None), recipe, compute, Team()
    )
    for passes in learner.feed(data, [0, 1]):  # The first makes the optimiser's moments.
        learner.step(1, Timeline(recipe, 1000), passes)


def _allow(share: float, compute: Compute) -> None:
    if compute.device.type == "cuda":
        torch.cuda.set_per_process_memory_fraction(share, compute.device)
