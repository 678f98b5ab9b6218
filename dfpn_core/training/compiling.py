"""When the network is compiled for training."""

import functools
import shutil

import torch

from dfpn_core.device import Compute
from dfpn_core.recipe import Recipe

# Compiling takes minutes.
_LONG_RUN_STEPS, _LONG_RUN_MINUTES = 5000, 20


def is_compiled(recipe: Recipe, compute: Compute, steps: int, minutes: float | None) -> bool:
    """On a CPU it gains nothing."""
    if recipe.compile != "auto":
        return recipe.compile == "always"
    is_long = steps >= _LONG_RUN_STEPS if minutes is None else minutes >= _LONG_RUN_MINUTES
    if compute.device.type == "cuda" and recipe.model.compiles and is_long:
        # Triton needs a recent GPU, and builds its launchers with the C compiler.
        return torch.cuda.get_device_capability() >= (8, 0) and bool(shutil.which("gcc"))
    return False


@functools.lru_cache(1)
def forget_other_networks(*network: object) -> None:
    """torch keeps eight versions of a function and then fails, and a search may try more."""
    torch.compiler.reset()
