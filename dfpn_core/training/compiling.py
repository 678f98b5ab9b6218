"""When the training step is compiled, and how."""

import functools
import shutil

import torch

from dfpn_core.device import Compute
from dfpn_core.recipe import Recipe

# Compiling takes minutes.
_LONG_RUN_STEPS, _LONG_RUN_MINUTES = 5000, 20
_MODES = {"never": None, "always": "default", "cuda_graphs": "reduce-overhead"}


def compile_mode(recipe: Recipe, compute: Compute, steps: int, minutes: float | None) -> str | None:
    """`torch.compile`'s mode, or None. On a CPU it gains nothing."""
    if recipe.compile != "auto":
        return _MODES[recipe.compile]
    is_long = steps >= _LONG_RUN_STEPS if minutes is None else minutes >= _LONG_RUN_MINUTES
    if compute.device.type == "cuda" and recipe.model.compiles and is_long:
        # Triton needs a recent GPU, and builds its launchers with the C compiler.
        return (
            "default"
            if torch.cuda.get_device_capability() >= (8, 0) and shutil.which("gcc")
            else None
        )
    return None


@functools.lru_cache(1)
def forget_other_networks(*network: object) -> None:
    """torch keeps eight versions of a function and then fails, and a search may try more."""
    torch.compiler.reset()
