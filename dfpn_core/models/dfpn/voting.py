"""Box voting on the grid. Unlike voting after suppression, it needs no threshold or class."""

import torch
from torch import Tensor

from dfpn_core.boxes import iou
from dfpn_core.models.dfpn.decode import Cells
from dfpn_core.models.grids import Level

_SAME_OBJECT_IOU = 0.65


def voted_boxes(cells: Cells) -> Tensor:
    """Each cell's box, averaged by objectness with those of its four neighbours that agree."""
    boxes, shares = cells.boxes, cells.objectness.sigmoid()[..., None] + 1e-12
    moves, total = torch.zeros_like(boxes), shares
    for neighbour in _neighbours(cells.levels, boxes.device):
        theirs = boxes.index_select(1, neighbour)
        agrees = iou(boxes, theirs)[..., None] > _SAME_OBJECT_IOU
        share = shares.index_select(1, neighbour) * agrees
        moves, total = moves + share * (theirs - boxes), total + share
    return boxes + moves / total


def _neighbours(levels: list[Level], device: torch.device) -> tuple[Tensor, ...]:
    """The cells to the left, right, top and bottom of all A. At an edge it is the cell itself."""
    parts, first = [], 0
    for _, rows, columns in levels:
        row, column = (
            torch.arange(rows, device=device)[:, None],
            torch.arange(columns, device=device),
        )
        places = [(row, (column + step).clamp(0, columns - 1)) for step in (-1, 1)]
        places += [((row + step).clamp(0, rows - 1), column) for step in (-1, 1)]
        parts.append([(first + y * columns + x).flatten() for y, x in places])
        first += rows * columns
    return tuple(map(torch.cat, zip(*parts, strict=True)))
