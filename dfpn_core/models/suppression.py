"""From scored candidates to one image's detections."""

import torch
from torch import Tensor
from torchvision.ops import nms

from dfpn_core.models.contract import Found
from dfpn_core.recipe import DetectionSettings

# Suppression is quadratic, and a barely trained model proposes everything.
_FEWEST_CANDIDATES, _MOST_CANDIDATES = 6_000, 30_000


def suppress(boxes: Tensor, scores: Tensor, settings: DetectionSettings) -> Found:
    """Per-class non-maximum suppression of (N, 4) boxes with (N, classes) scores."""
    rows, labels = (scores > settings.min_score).nonzero(as_tuple=True)
    limit = min(max(len(boxes) // 4, _FEWEST_CANDIDATES), _MOST_CANDIDATES)
    scores, best = scores[rows, labels].topk(min(limit, len(rows)))
    boxes, labels = boxes[rows[best]], labels[best]

    kept = torch.zeros_like(labels, dtype=torch.bool)
    # Not batched_nms: it shifts classes apart, which costs tiny boxes their precision.
    for label in labels.unique():
        (members,) = (labels == label).nonzero(as_tuple=True)
        kept[members[nms(boxes[members], scores[members], settings.nms_iou)]] = True
    best = kept.nonzero()[: settings.max_detections, 0]
    return Found(boxes[best], scores[best], labels[best])
