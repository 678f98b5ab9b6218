"""The class branch, computed only around the cells that may hold an object.

A score is objectness times class, so a cell whose objectness is too low needs no class. These
functions take blocks whose batch norm is folded.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_DENSE_FROM = 0.4  # Of the cells. Gathering more costs what it saves.
_ROWS_STEP = 64  # Kernels are built for each count of rows.


def class_logits(head: Any, loc: Tensor, context: Any, below: Tensor, wanted: Tensor) -> Tensor:
    """-> (B, H, W, classes), which is right at the `wanted` (B, H, W) cells.

    `context` is SCAM's branch for the level `below`, or None.
    """
    first, second = head.class_branch
    near = _with_neighbours(wanted)
    if context is not None:
        mix, halve = context
        loc = torch.cat([loc, _block_at(halve, mix(below), _with_neighbours(near))], dim=1)
    logits: Tensor = head.classes(_block_at(second, _block_at(first, loc, near), wanted))
    return logits.permute(0, 2, 3, 1)


def _with_neighbours(cells: Tensor) -> Tensor:
    cells = functional.pad(cells, (1, 1, 1, 1))
    cells = cells[:, :-2] | cells[:, 1:-1] | cells[:, 2:]
    return cells[:, :, :-2] | cells[:, :, 1:-1] | cells[:, :, 2:]


def _block_at(block: nn.Module, x: Tensor, cells: Tensor) -> Tensor:
    """A 3x3 block's map, which may be zero but at the `cells`."""
    places = cells.nonzero()
    if len(places) > _DENSE_FROM * cells.numel():
        dense: Tensor = block(x)
        return dense
    conv: Any = block.conv
    places = functional.pad(places, (0, 0, 0, -len(places) % _ROWS_STEP))
    image, row, column = places.T[..., None, None]
    (height, width), steps = x.shape[2:], torch.arange(-1, 2)
    rows, columns = row * conv.stride[0] + steps[:, None], column * conv.stride[1] + steps
    is_outside = (rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)
    sources = ((image * height + rows) * width + columns).masked_fill(is_outside, 0).flatten()
    patches = x.permute(0, 2, 3, 1).flatten(0, 2).index_select(0, sources)
    patches.index_fill_(0, is_outside.flatten().nonzero()[:, 0], 0)
    kernel = conv.weight.permute(0, 2, 3, 1).flatten(1)
    values = functional.silu(
        functional.linear(patches.view(-1, kernel.shape[1]), kernel, conv.bias)
    )
    map_ = values.new_zeros(*cells.shape, len(kernel))
    return map_.index_put_(tuple(places.T), values).permute(0, 3, 1, 2)
