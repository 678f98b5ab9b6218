"""Which anchors or regions learn an object, and which learn background."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dfpn_core.boxes import iou, wasserstein_distance
from dfpn_core.models.dmffpn.targets import BACKGROUND, Match, Targets
from dfpn_core.models.grids import Level, cells_around, winning

# Keeps 900 objects against a photo's 300,000 anchors to some hundred megabytes at a time.
_PAIRS_AT_ONCE = 2**22
_ANCHORS_AN_OBJECT = 3
_ROUNDS = 5  # So many objects can lie on one spot, and each still get an anchor.
_TOO_GOOD_FOR_BACKGROUND_IOU = 0.5


class Thresholds(NamedTuple):
    positive_iou: float  # This or more.
    negative_iou: float  # Less than this.
    best_is_positive: bool = False  # Each object's best candidates, however poor.


@torch.no_grad()
def match_by_iou(candidates: Tensor, targets: Targets, rule: Thresholds) -> Match:
    """As Faster R-CNN does. `candidates` is (B, N, 4)."""
    ious = candidates.new_zeros(candidates.shape[:2])
    objects = torch.zeros_like(ious, dtype=torch.int64)
    is_best = torch.zeros_like(ious, dtype=torch.bool)
    at_once = max(1, _PAIRS_AT_ONCE // ious.numel())
    for first in range(0, targets.boxes.shape[1], at_once):
        overlaps = iou(targets.boxes[:, first : first + at_once, None], candidates[:, None])
        highest, box = overlaps.max(dim=1)
        objects = torch.where(highest > ious, first + box, objects)
        ious = ious.maximum(highest)
        if rule.best_is_positive:
            is_best |= ((overlaps == overlaps.amax(2, keepdim=True)) & (overlaps > 0)).any(dim=1)
    positive = (ious >= rule.positive_iou) | is_best
    return Match(objects, positive, (ious < rule.negative_iou) & ~positive)


@torch.no_grad()
def match_by_distance(anchors: Tensor, levels: Sequence[Level], targets: Targets) -> Match:
    """Each object gets the three of the (A, 4) `anchors` that are nearest to it as Gaussians.

    Unlike an IoU, that distance tells anchors apart for a box that is smaller than all of them
    (RFLA; Xu et al., 2022). Objects take turns, so that none in a crowd goes without.
    """
    (images, length, _), device = targets.boxes.shape, anchors.device
    boxes, total = targets.boxes.flatten(0, 1), images * len(anchors)
    cells, eligible = cells_around(boxes, levels)
    a_cell = len(anchors) // sum(level.rows * level.columns for level in levels)
    near = (cells[..., None] * a_cell + torch.arange(a_cell, device=device)).flatten(1)
    eligible = eligible.repeat_interleave(a_cell, dim=1) & (targets.labels != BACKGROUND).view(
        -1, 1
    )
    distances = wasserstein_distance(anchors[near], boxes[:, None]).where(eligible, torch.inf)
    overlapping = eligible & (iou(anchors[near], boxes[:, None]) >= _TOO_GOOD_FOR_BACKGROUND_IOU)

    numbers = torch.arange(len(boxes), device=device)[:, None]
    near = near + numbers // length * len(anchors)
    owners, won = numbers.new_zeros(total), torch.zeros_like(numbers)  # An owner counts from 1.
    for _ in range(_ROUNDS):
        distance, choice = distances.where(owners[near] == 0, torch.inf).min(dim=1, keepdim=True)
        wanted, bidding = near.gather(1, choice), distance.isfinite() & (won < _ANCHORS_AN_OBJECT)
        wins = winning(won + distance / (1 + distance), bidding, wanted, total)
        owners.index_add_(0, wanted[:, 0], ((numbers % length + 1) * wins)[:, 0])
        won += wins

    spared = owners.index_add(0, near.flatten(), overlapping.flatten().long()).view(images, -1)
    owners = owners.view(images, -1)
    return Match((owners - 1).clamp(min=0), owners > 0, spared == 0)
