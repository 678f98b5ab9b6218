"""A box's four numbers as the means of distributions over fixed values."""

import torch
from torch import Tensor

BINS = 16
# In strides or their logarithm: centres up to 2.5 from the cell's own, sides from 0.14 to 20.
_MIDDLE, _REACH = 0.5, 2.5


def means(logits: Tensor) -> Tensor:
    """(..., 4 x BINS) -> (..., 4), in fp32."""
    shares: Tensor = logits.float().unflatten(-1, (4, BINS)).softmax(dim=-1)
    return _MIDDLE + (shares * _offsets(logits.device)).sum(dim=-1)


def from_direct(weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """A layer that gives the four numbers -> one whose distributions have them as their means.

    A Gaussian's logits are linear in its mean, but for a term that the softmax removes.
    """
    offsets = _offsets(weight.device)
    slopes = offsets / (offsets[1] - offsets[0]) ** 2  # Its deviation is one bin.
    return (
        (weight[:, None] * slopes.view(-1, 1, 1, 1)).flatten(0, 1),
        ((bias[:, None] - _MIDDLE - offsets / 2) * slopes).flatten(),
    )


def _offsets(device: torch.device) -> Tensor:
    return torch.linspace(-_REACH, _REACH, BINS, device=device)
