"""Box voting on the grid. Unlike voting after suppression, it needs no threshold or class."""

import torch
from torch import Tensor

from dfpn_core.boxes import iou
from dfpn_core.models.dfpn.decode import Cells
from dfpn_core.models.grids import Level

_SAME_OBJECT_IOU = 0.65


def voted_boxes(cells: Cells) -> Tensor:
    """Each cell's box, averaged by objectness with those of its four neighbours that agree."""
    voters = _voters(cells.levels, cells.boxes.device)
    boxes, theirs = cells.boxes[:, None], cells.boxes[:, voters]
    shares = cells.objectness.sigmoid()[:, voters] * (iou(boxes, theirs) > _SAME_OBJECT_IOU)
    total = shares.sum(dim=1).clamp(min=1e-12)
    return cells.boxes + (shares[..., None] * (theirs - boxes)).sum(dim=1) / total[..., None]


def _voters(levels: list[Level], device: torch.device) -> Tensor:
    """(5, A): the cell above, left, itself, right and below. Itself stands in beyond an edge."""
    five = torch.arange(-2, 3, device=device)[:, None, None]
    down, right = five.div(2, rounding_mode="trunc"), five * (five.abs() == 1)
    parts, first = [], 0
    for _, rows, columns in levels:
        row = (torch.arange(rows, device=device)[:, None] + down).clamp(0, rows - 1)
        column = (torch.arange(columns, device=device) + right).clamp(0, columns - 1)
        parts.append((first + row * columns + column).flatten(1))
        first += rows * columns
    return torch.cat(parts, dim=1)
