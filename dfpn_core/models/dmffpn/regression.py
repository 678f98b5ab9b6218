"""Boxes as corrections to anchors or regions, and the loss on those corrections."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.models.detection._utils import BoxCoder

from dfpn_core.boxes import generalised_iou
from dfpn_core.models.dmffpn.assign import BACKGROUND, Sample
from dfpn_core.recipe import DmffpnSettings

# GIoU is at most 2, and only a part of each sample is positive.
_GIOU_WEIGHT = 5.0


class Regression:
    def __init__(self, centre_weight: float, size_weight: float, settings: DmffpnSettings) -> None:
        self._coder = BoxCoder((centre_weight, centre_weight, size_weight, size_weight))
        self._loss = settings.box_loss

    def apply(self, deltas: Tensor, boxes: Tensor) -> Tensor:
        """(N, 4) and (N, 4) -> (N, 4), in fp32."""
        corrected: Tensor = self._coder.decode_single(deltas.float(), boxes)
        return corrected

    def loss(self, deltas: Tensor, boxes: Tensor, sample: Sample) -> Tensor:
        """The weighted sum over the positives of `sample`, whose candidates are `boxes`."""
        positive = sample.labels != BACKGROUND
        deltas, boxes, truth = deltas[positive].float(), boxes[positive], sample.boxes[positive]
        if self._loss == "giou":
            losses = _GIOU_WEIGHT * (1 - generalised_iou(self.apply(deltas, boxes), truth))
        else:
            wanted = self._coder.encode_single(truth, boxes)
            losses = functional.smooth_l1_loss(deltas, wanted, reduction="none").sum(dim=1)
        return (losses * sample.weights[positive]).sum()


def inside(boxes: Tensor, height: int, width: int) -> Tensor:
    """Clip (N, 4) boxes to the image, leaving each at least a pixel a side."""
    limit = torch.stack([boxes.new_full((), side) for side in (width, height)])
    near = boxes[:, :2].nan_to_num().clamp(min=0).minimum(limit - 1)
    return torch.cat([near, boxes[:, 2:].nan_to_num().minimum(limit).maximum(near + 1)], dim=1)
