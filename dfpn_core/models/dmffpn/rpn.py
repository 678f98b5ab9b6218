"""The region proposal network."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import nms

from dfpn_core.boxes import from_centres
from dfpn_core.data.batches import Targets
from dfpn_core.models.dmffpn.assign import BACKGROUND, Rule, Sample, sample
from dfpn_core.models.dmffpn.neck import STRIDES
from dfpn_core.models.dmffpn.regression import Regression, inside
from dfpn_core.models.dmffpn.spec import DmffpnSpec

_RULE = Rule(positive_iou=0.7, negative_iou=0.3, positive_share=0.5, best_is_positive=True)
_ASPECT_RATIOS = (0.5, 1.0, 2.0)
_NMS_IOU = 0.7


class Anchors(NamedTuple):
    """The A anchors of all levels, finest first, and what the network makes of them."""

    boxes: Tensor  # (A, 4)
    logits: Tensor  # (B, A)
    deltas: Tensor  # (B, A, 4)
    counts: list[int]  # By level.


class RPN(nn.Module):
    def __init__(self, settings: DmffpnSpec) -> None:
        super().__init__()
        self.settings = settings
        self.head = RPNHead(settings.pyramid_width, len(_ASPECT_RATIOS))
        self.regression = Regression(1, 1, settings)

    def forward(self, pyramid: Sequence[Tensor]) -> Anchors:
        maps = [*pyramid, functional.max_pool2d(pyramid[-1], 1, stride=2)]
        levels = zip(maps, [*STRIDES, 2 * STRIDES[-1]], self.settings.anchor_sizes_px, strict=True)
        boxes = [anchor_boxes(*level) for level in levels]
        logits, deltas = (
            torch.cat([map_.permute(0, 2, 3, 1).flatten(1) for map_ in outputs], dim=1).float()
            for outputs in self.head(maps)
        )
        return Anchors(
            torch.cat(boxes),
            logits,
            deltas.unflatten(1, (-1, 4)),
            [level.shape[0] for level in boxes],
        )

    def losses(self, anchors: Anchors, targets: Sequence[Targets]) -> dict[str, Tensor]:
        size = self.settings.sampled_anchors
        samples = [sample(anchors.boxes, image, _RULE, size) for image in targets]
        images = torch.cat([torch.full_like(one.chosen, i) for i, one in enumerate(samples)])
        drawn = Sample(*map(torch.cat, zip(*samples, strict=True)))
        is_object = (drawn.labels != BACKGROUND).float()
        logits, deltas = anchors.logits[images, drawn.chosen], anchors.deltas[images, drawn.chosen]
        return {
            "rpn_objectness": functional.binary_cross_entropy_with_logits(
                logits, is_object, drawn.weights, reduction="sum"
            ),
            "rpn_box": self.regression.loss(deltas, anchors.boxes[drawn.chosen], drawn),
        }

    @torch.no_grad()
    def propose(self, anchors: Anchors, height: int, width: int, count: int) -> list[Tensor]:
        """Each image's best `count` regions, after suppression within each level."""
        best, first = [], 0
        for logits in anchors.logits.split(anchors.counts, dim=1):
            best.append(first + logits.topk(torch.sym_min(count, logits.shape[1]), dim=1).indices)
            first += logits.shape[1]
        chosen, counts = torch.cat(best, dim=1), [level.shape[1] for level in best]
        deltas = anchors.deltas.gather(1, chosen[..., None].expand(-1, -1, 4))
        boxes = self.regression.apply(deltas.flatten(0, 1), anchors.boxes[chosen.flatten()])
        regions = inside(boxes, height, width).view_as(deltas)
        images = zip(regions, anchors.logits.gather(1, chosen), strict=True)
        return [_distinct(boxes, logits, counts, count) for boxes, logits in images]


def anchor_boxes(map_: Tensor, stride: int, size_px: float) -> Tensor:
    """(rows x columns x ratios, 4), in fp32: half precision cannot place a small box in a photo."""
    rows, columns = (torch.arange(count, device=map_.device) for count in map_.shape[2:])
    cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2).flatten(0, 1)
    stretch = torch.tensor(_ASPECT_RATIOS, device=map_.device).sqrt()
    sizes = size_px * torch.stack([1 / stretch, stretch], dim=1)
    return from_centres((cells[:, None] + 0.5) * stride, sizes).flatten(0, 1)


def _distinct(boxes: Tensor, logits: Tensor, counts: list[int], count: int) -> Tensor:
    """Up to `count` boxes that survive suppression within their level, best first."""
    levels = torch.arange(boxes.shape[0], device=boxes.device).split(counts)
    kept = torch.cat([level[nms(boxes[level], logits[level], _NMS_IOU)] for level in levels])
    return boxes[kept[logits[kept].topk(torch.sym_min(count, kept.shape[0])).indices]]
