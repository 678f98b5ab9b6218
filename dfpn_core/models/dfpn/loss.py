"""DFPN's box, class and objectness losses, summed by level."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from dfpn_core.boxes import contains, generalised_iou, iou, wasserstein_distance
from dfpn_core.data.batches import Batch
from dfpn_core.models.contract import Losses
from dfpn_core.models.dfpn.assign import Assignment, assign, at_cells, at_labels
from dfpn_core.models.dfpn.decode import Cells
from dfpn_core.models.dfpn.spec import DfpnSpec
from dfpn_core.models.grids import CANDIDATES_A_LEVEL

_BOX_WEIGHT = 5.0
_NWD_SCALE_PX = 12.8  # As Wang et al. (2021) have it: the mean size of their tiny objects.


def dfpn_losses(predictions: Cells, batch: Batch, settings: DfpnSpec) -> Losses:
    assignment = assign(predictions, batch)

    def over_positives(values: Tensor) -> Tensor:
        by_level: Tensor = (values * assignment.positive).unflatten(1, (-1, CANDIDATES_A_LEVEL))
        return by_level.sum(dim=(0, 2))

    fit = _fit(at_cells(predictions.boxes, assignment.cells), batch.boxes[:, None], settings)

    # Binary cross-entropy against the IoU for the box's class, and 0 for the other declared ones.
    against_zero = (softplus(predictions.classes) * ~batch.undeclared[:, None]).sum(dim=2)
    own_logits = at_labels(predictions.classes, assignment.cells, batch.labels)
    class_loss = at_cells(against_zero, assignment.cells) - assignment.ious * own_logits

    sums = {
        "box": _BOX_WEIGHT * over_positives(1 - fit),
        "class": over_positives(class_loss),
        "objectness": _objectness_loss(predictions, assignment, batch, settings),
    }
    return Losses(sums, counts=over_positives(torch.ones_like(fit)))


def _fit(boxes: Tensor, truth: Tensor, settings: DfpnSpec) -> Tensor:
    """1 where the boxes are equal, and less as they differ."""
    match settings.box_loss:
        case "giou":
            return generalised_iou(boxes, truth)
        case "giou_nwd":  # A pixel's error changes the second as much for any size of box.
            nearness = (-wasserstein_distance(boxes, truth) / _NWD_SCALE_PX).exp()
            return (generalised_iou(boxes, truth) + nearness) / 2
        case "iou_squared":
            return iou(boxes, truth) ** 2


def _objectness_loss(
    predictions: Cells, assignment: Assignment, batch: Batch, settings: DfpnSpec
) -> Tensor:
    logits = predictions.objectness

    def by_cell(values: Tensor) -> Tensor:
        cells = assignment.cells.flatten()
        return (
            logits.new_zeros(logits.numel()).index_add_(0, cells, values.flatten()).view_as(logits)
        )

    target = positive = by_cell(assignment.positive.float())
    if settings.objectness_target == "iou":
        target = by_cell(assignment.positive * assignment.ious)

    covered = contains(batch.ignored, predictions.cell_centres).float()
    regions = logits.new_zeros(logits.shape).index_add_(0, batch.ignored_images, covered)
    # As far as a cell looks like a class that its image's source does not label, it may be one.
    shares = predictions.classes.detach().softmax(dim=2)
    known = 1 - (shares * batch.undeclared[:, None]).sum(dim=2)
    counted = torch.where(positive > 0, 1.0, known * (regions == 0))

    loss = binary_cross_entropy_with_logits(logits, target, reduction="none") * counted
    cells_by_level = [level.rows * level.columns for level in predictions.levels]
    return torch.stack([part.sum() for part in loss.split(cells_by_level, dim=1)])
