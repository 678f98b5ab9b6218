"""From scored candidates to one image's detections."""

from typing import NamedTuple

import torch
from torch import Tensor
from torchvision.ops import nms

from dfpn_core.models.contract import Candidates
from dfpn_core.recipe import DetectionSettings

# Suppression is quadratic, and a barely trained model proposes everything.
_FEWEST_CANDIDATES, _MOST_CANDIDATES = 6_000, 30_000


class Found(NamedTuple):
    """One image's detections, best first."""

    boxes: Tensor  # (N, 4)
    scores: Tensor  # (N,)
    labels: Tensor  # (N,)

    def take(self, rows: Tensor) -> "Found":
        return Found(self.boxes[rows], self.scores[rows], self.labels[rows])


def suppress(candidates: Candidates, settings: DetectionSettings) -> Found:
    boxes, scores = candidates
    rows, labels = (scores > settings.min_score).nonzero(as_tuple=True)
    limit = min(max(len(boxes) // 4, _FEWEST_CANDIDATES), _MOST_CANDIDATES)
    scores, best = scores[rows, labels].topk(min(limit, len(rows)))
    found = Found(boxes[rows[best]], scores, labels[best])
    return found.take(distinct(found, settings.nms_iou).nonzero()[: settings.max_detections, 0])


def distinct(found: Found, iou: float) -> Tensor:
    """Which detections survive non-maximum suppression within their class."""
    kept = torch.zeros_like(found.labels, dtype=torch.bool)
    # Not batched_nms: it shifts classes apart, which costs tiny boxes their precision.
    for label in found.labels.unique():
        (members,) = (found.labels == label).nonzero(as_tuple=True)
        kept[members[nms(found.boxes[members], found.scores[members], iou)]] = True
    return kept
