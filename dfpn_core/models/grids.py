"""The cells of a pyramid's levels, and how boxes compete for them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dfpn_core.boxes import centres

CANDIDATES_A_LEVEL = 9
_RADIUS_STRIDES = 1.5


class Level(NamedTuple):
    stride: int
    rows: int
    columns: int


def cells_around(boxes: Tensor, levels: Sequence[Level]) -> tuple[Tensor, Tensor]:
    """The 3x3 cells around each of N boxes' centres on each level, and which of them exist."""
    nine = torch.arange(CANDIDATES_A_LEVEL, device=boxes.device)
    offsets = torch.stack([nine % 3, nine // 3], dim=1) - 1
    cells, eligible, first_cell = [], [], 0
    for stride, rows, columns in levels:
        centre = centres(boxes)[:, None] / stride
        around = centre.floor().long() + offsets
        near = ((around + 0.5 - centre).abs() < _RADIUS_STRIDES).all(dim=2)
        column, row = around.unbind(dim=2)
        inside = (column >= 0) & (column < columns) & (row >= 0) & (row < rows)
        cells.append(first_cell + (row * columns + column) * inside)
        eligible.append(near & inside)
        first_cell += rows * columns
    return torch.cat(cells, dim=1), torch.cat(eligible, dim=1)


def winning(bids: Tensor, bidding: Tensor, cells: Tensor, cell_count: int) -> Tensor:
    """All (N, K). A cell goes to the lowest bid of the `bidding`, and then to the first."""
    box_numbers = torch.arange(len(bids), device=bids.device, dtype=bids.dtype)[:, None]
    return _lowest(box_numbers, _lowest(bids, bidding, cells, cell_count), cells, cell_count)


def _lowest(bids: Tensor, bidding: Tensor, cells: Tensor, cell_count: int) -> Tensor:
    bids = bids.where(bidding, torch.inf)
    lowest = bids.new_full((cell_count,), torch.inf)
    lowest.scatter_reduce_(0, cells.flatten(), bids.flatten(), "amin")
    return bidding & (bids == lowest[cells])
