"""From the heads' maps to one prediction a cell."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dfpn_core.boxes import from_centres
from dfpn_core.models.grids import Level

STRIDES = (8, 16, 32)
_LARGEST_LOG_SIZE = 10.0  # Keeps exp(), and the areas made from it, finite.


class Cells(NamedTuple):
    """For the A cells of all levels, finest level first and row by row."""

    boxes: Tensor  # (B, A, 4)
    objectness: Tensor  # (B, A), logits
    classes: Tensor  # (B, A, classes), logits
    cell_centres: Tensor  # (A, 2), in pixels
    levels: list[Level]


def decode(maps: Sequence[Tensor]) -> Cells:
    """Each map is (B, rows, columns, 5 + classes). The result is fp32 whatever they are."""
    levels = [Level(stride, *map_.shape[1:3]) for stride, map_ in zip(STRIDES, maps, strict=True)]
    raw = torch.cat([map_.flatten(1, 2) for map_ in maps], dim=1).float()
    corners, strides = torch.cat([_cells(level, raw.device) for level in levels]).split(2, dim=1)
    centre = corners + raw[..., :2] * strides
    size = raw[..., 2:4].clamp(max=_LARGEST_LOG_SIZE).exp() * strides
    boxes = from_centres(centre, size)
    return Cells(boxes, raw[..., 4], raw[..., 5:], corners + strides / 2, levels)


def _cells(level: Level, device: torch.device) -> Tensor:
    """(rows * columns, 3): each cell's left, top and stride in pixels."""
    sides = (torch.arange(count, device=device) for count in (level.rows, level.columns))
    row, column = torch.meshgrid(*sides, indexing="ij")
    return (
        torch.stack([column, row, torch.ones_like(row)], dim=2).flatten(0, 1).float() * level.stride
    )
