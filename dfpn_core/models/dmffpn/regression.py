"""Boxes as corrections to anchors or regions, and the loss on those corrections."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from dfpn_core.boxes import centres, from_centres, generalised_iou, sides
from dfpn_core.models.dmffpn.spec import DmffpnSpec
from dfpn_core.models.dmffpn.targets import BACKGROUND, Sample

# GIoU is at most 2, and only a part of each sample is positive.
_GIOU_WEIGHT = 5.0
_LARGEST_GROWTH = math.log(1000 / 16)  # As in Faster R-CNN. It keeps exp() finite.


class Regression:
    """A delta is a centre's shift in sides of the box, and the logarithm of each side's growth."""

    def __init__(self, centre_weight: float, size_weight: float, settings: DmffpnSpec) -> None:
        self._centre_weight, self._size_weight = centre_weight, size_weight
        self._loss = settings.box_loss

    def apply(self, deltas: Tensor, boxes: Tensor) -> Tensor:
        """All (..., 4), in fp32."""
        shift, growth = deltas.float().split(2, dim=-1)
        centre = centres(boxes) + shift / self._centre_weight * sides(boxes)
        growth = (growth / self._size_weight).clamp(max=_LARGEST_GROWTH).exp()
        return from_centres(centre, growth * sides(boxes))

    def deltas(self, boxes: Tensor, truth: Tensor) -> Tensor:
        """What `apply` needs to turn `boxes` into `truth`."""
        shift = (centres(truth) - centres(boxes)) / sides(boxes)
        growth = (sides(truth) / sides(boxes)).log()
        return torch.cat([self._centre_weight * shift, self._size_weight * growth], dim=-1)

    def loss(self, deltas: Tensor, sample: Sample) -> Tensor:
        """The weighted sum over the positives of `sample`."""
        positive = sample.labels != BACKGROUND
        deltas, boxes = deltas.float(), sample.candidates
        truth = sample.boxes.where(positive[..., None], boxes)
        if self._loss == "giou":
            losses = _GIOU_WEIGHT * (1 - generalised_iou(self.apply(deltas, boxes), truth))
        else:
            wanted = self.deltas(boxes, truth)
            losses = functional.smooth_l1_loss(deltas, wanted, reduction="none").sum(dim=-1)
        return (losses * sample.weights * positive).sum()


def inside(boxes: Tensor, height: int, width: int) -> Tensor:
    """Clip (..., 4) boxes to the image, leaving each at least a pixel a side."""
    limit = torch.stack([boxes.new_full((), side) for side in (width, height)])
    near = boxes[..., :2].nan_to_num().clamp(min=0).minimum(limit - 1)
    return torch.cat([near, boxes[..., 2:].nan_to_num().minimum(limit).maximum(near + 1)], dim=-1)
