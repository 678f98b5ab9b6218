"""Sparse SimOTA: which cells learn which box, in memory that grows with the boxes alone."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from dfpn_core.boxes import iou
from dfpn_core.data.batches import Batch
from dfpn_core.models.dfpn.decode import Cells
from dfpn_core.models.grids import cells_around, winning

_IOUS_SUMMED = 10
_IOU_COST = 3.0


class Assignment(NamedTuple):
    """For each of N boxes, its K = 9 x levels candidates, finest level first."""

    cells: Tensor  # (N, K), indices into the batch's B x A cells
    positive: Tensor  # (N, K)
    ious: Tensor  # (N, K), of the cell's predicted box with this box


@torch.no_grad()
def assign(predictions: Cells, batch: Batch) -> Assignment:
    cells, eligible = cells_around(batch.boxes, predictions.levels)
    cells = cells + batch.box_images[:, None] * predictions.objectness.shape[1]
    eligible = eligible & (batch.labels >= 0)[:, None]

    ious = iou(at_cells(predictions.boxes, cells), batch.boxes[:, None]) * eligible
    cost = _class_cost(predictions, cells, batch.labels) - _IOU_COST * (ious + 1e-8).log()
    cost = cost.where(eligible, torch.inf)

    wanted = ious.topk(_IOUS_SUMMED, dim=1).values.sum(dim=1, keepdim=True).floor().clamp(min=1)
    rank = cost.argsort(dim=1, stable=True).argsort(dim=1)
    taken = eligible & (rank < wanted)

    return Assignment(cells, winning(cost, taken, cells, predictions.objectness.numel()), ious)


def at_cells(values: Tensor, cells: Tensor) -> Tensor:
    """(B, A, ...) and (N, K) -> (N, K, ...)."""
    picked = values.flatten(0, 1).index_select(0, cells.flatten())
    return picked.view(*cells.shape, *values.shape[2:])


def at_labels(values: Tensor, cells: Tensor, labels: Tensor) -> Tensor:
    """(B, A, classes), (N, K) and (N,) -> (N, K). Padding reads the first class."""
    return at_cells(values.flatten(1), cells * values.shape[2] + labels.clamp(min=0)[:, None])


def _class_cost(predictions: Cells, cells: Tensor, labels: Tensor) -> Tensor:
    """Binary cross-entropy of sqrt(class x objectness) against the box's class."""
    log_object = functional.logsigmoid(predictions.objectness)[..., None]
    log_yes = (functional.logsigmoid(predictions.classes) + log_object) / 2
    log_no = (-log_yes.expm1()).log().clamp(min=-100)
    # In a crowd, cells are fewer than candidates.
    return at_labels(log_no - log_yes - log_no.sum(dim=2, keepdim=True), cells, labels)
