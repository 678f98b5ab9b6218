"""RoIAlign over a pyramid: each region is read from the level that suits its size."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from dfpn_core.boxes import area
from dfpn_core.models.dmffpn.neck import STRIDES

_FINEST_LEVEL_PX = 56  # FPN's rule: a region of 224 px is read at stride 16.
_SAMPLES_A_BIN_SIDE = 2


class RegionPool:
    """Gives what torchvision's `roi_align` gives with `aligned=True` and `sampling_ratio=2`.

    On a CPU that operator uses one core and reads one channel at a time. Here a bin is a weighted
    sum of rows of one table, which holds every cell of the channels-last pyramid.
    """

    def __init__(self, pyramid: Sequence[Tensor], size: int) -> None:
        tables = [map_.permute(0, 2, 3, 1).flatten(0, 2) for map_ in pyramid]
        self._table, self._size = torch.cat(tables).float(), size
        levels, first_row = [], 0
        for map_, stride, table in zip(pyramid, STRIDES, tables, strict=True):
            levels.append((first_row, stride, *map_.shape[2:]))
            first_row += table.shape[0]
        self._levels = torch.tensor(levels).to(self._table.device, non_blocking=True)

    def __call__(self, regions: Tensor) -> Tensor:
        """(B, R, 4) -> (B, R, size x size x channels)."""
        boxes, numbers = regions.flatten(0, 1), torch.arange(len(regions), device=regions.device)
        images = numbers[:, None].expand(regions.shape[:2]).reshape(-1, 1)
        level = (area(boxes).sqrt() / _FINEST_LEVEL_PX).log2().clamp(0, len(STRIDES) - 1).long()
        first_row, stride, rows, columns = self._levels[level].split(1, dim=1)

        x, x_weights = self._taps(boxes[:, 0::2] / stride, columns)
        y, y_weights = self._taps(boxes[:, 1::2] / stride, rows)
        row_starts = first_row[..., None] + (images * rows)[..., None] * columns[..., None]
        cells = (row_starts + y * columns[..., None])[:, :, None, :, None] + x[:, None, :, None]
        weights = y_weights[:, :, None, :, None] * x_weights[:, None, :, None]
        cells, weights = (taps.flatten(3).flatten(0, 2) for taps in (cells, weights))
        if torch.compiler.is_exporting():  # ONNX would visit the bags one by one.
            bins = weights[:, None] @ functional.embedding(cells, self._table)
        else:
            bins = functional.embedding_bag(
                cells, self._table, mode="sum", per_sample_weights=weights
            )
        return bins.view(*regions.shape[:2], self._size**2 * self._table.shape[1])

    def _taps(self, spans: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        """Along one axis, the cells that each bin reads and their weights: both (N, size, taps)."""
        count = self._size * _SAMPLES_A_BIN_SIDE
        shares = (torch.arange(count, device=spans.device) + 0.5) / count
        points = (spans[:, :1].lerp(spans[:, 1:], shares) - 0.5).clamp(min=0).minimum(length - 1)
        before = points.long()
        cells = torch.stack([before, (before + 1).minimum(length - 1)], dim=2)
        weights = torch.stack([1 - points.frac(), points.frac()], dim=2) / _SAMPLES_A_BIN_SIDE
        shape = spans.shape[0], self._size, 2 * _SAMPLES_A_BIN_SIDE
        return cells.view(shape), weights.view(shape)
