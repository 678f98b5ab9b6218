"""Which anchors or regions of one image learn an object, and which learn background."""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import box_iou

from dfpn_core.boxes import centres, contains
from dfpn_core.data.batches import Targets

BACKGROUND = -1
# Keeps 900 objects against a photo's 300,000 anchors to tens of megabytes at a time.
_PAIRS_AT_ONCE = 2**22


class Rule(NamedTuple):
    positive_iou: float  # This or more.
    negative_iou: float  # Less than this.
    positive_share: float  # Of the sample, at most.
    best_is_positive: bool = False  # Each object's best candidates, however poor.


class Sample(NamedTuple):
    """S of the candidates."""

    chosen: Tensor  # (S,), indices
    labels: Tensor  # (S,), a class or BACKGROUND
    boxes: Tensor  # (S, 4), the object to find; for background, the candidate itself
    weights: Tensor  # (S,), all 1 / S, so that sums over several images are sums of means


@torch.no_grad()
def sample(candidates: Tensor, targets: Targets, rule: Rule, size: int) -> Sample:
    """At most `size` of the (N, 4) `candidates`. None centred in an ignored region is negative."""
    ious, nearest, is_best = _nearest_objects(candidates, targets.boxes)
    positive = (ious >= rule.positive_iou) | (is_best & rule.best_is_positive)
    ignored = contains(targets.ignored, centres(candidates)).any(dim=0)
    negative = (ious < rule.negative_iou) & ~positive & ~ignored

    objects = _random_subset(positive, int(size * rule.positive_share), targets.generator)
    background = _random_subset(negative, size - len(objects), targets.generator)
    chosen = torch.cat([objects, background])
    return Sample(
        chosen,
        torch.cat([targets.labels[nearest[objects]], torch.full_like(background, BACKGROUND)]),
        torch.cat([targets.boxes[nearest[objects]], candidates[background]]),
        candidates.new_full(chosen.shape, 1 / max(len(chosen), 1)),
    )


def _nearest_objects(candidates: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """For each candidate: its highest IoU, with which box, and whether it is some box's best."""
    ious = candidates.new_zeros(len(candidates))
    nearest = torch.zeros_like(ious, dtype=torch.int64)
    is_best = torch.zeros_like(ious, dtype=torch.bool)
    at_once = max(1, _PAIRS_AT_ONCE // max(len(candidates), 1))
    for first in range(0, len(boxes), at_once):
        overlaps = box_iou(boxes[first : first + at_once], candidates)
        highest, box = overlaps.max(dim=0)
        nearest = torch.where(highest > ious, first + box, nearest)
        ious = ious.maximum(highest)
        is_best |= ((overlaps == overlaps.amax(dim=1, keepdim=True)) & (overlaps > 0)).any(dim=0)
    return ious, nearest, is_best


def _random_subset(eligible: Tensor, size: int, generator: torch.Generator) -> Tensor:
    (indices,) = eligible.nonzero(as_tuple=True)
    order = torch.randperm(len(indices), generator=generator, device=indices.device)
    return indices[order[:size]]
