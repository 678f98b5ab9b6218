"""Level supervision: levels with fewer positives weigh more."""

import torch
from torch import Tensor

from dfpn_core.recipe import LevelSupervision


def level_weights(positives: Tensor, settings: LevelSupervision) -> Tensor:
    """`w_l = top - (top - 1) * clamp((p_l - p_n) / (p_1 - p_n))`; (levels,) -> (levels,)."""
    if settings.weights is not None:
        return torch.stack([positives.new_full((), weight) for weight in settings.weights])
    spread = positives[0] - positives[-1]
    between = ((positives[1:-1] - positives[-1]) / spread).clamp(0, 1).where(spread != 0, 0.5)
    ratios = torch.cat([positives.new_ones(1), between, positives.new_zeros(1)])
    return settings.top - (settings.top - 1) * ratios


def weighted_total(
    sums: Tensor, positives: Tensor, settings: LevelSupervision | None
) -> tuple[Tensor, Tensor]:
    """(losses, levels) and (levels,) -> their total, and the levels' weights in it."""
    weights = torch.ones_like(positives) if settings is None else level_weights(positives, settings)
    return (sums * weights).sum(), weights
