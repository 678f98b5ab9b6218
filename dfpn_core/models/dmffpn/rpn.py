"""The region proposal network."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.rpn import RPNHead
from torchvision.ops import nms

from dfpn_core.boxes import from_centres
from dfpn_core.models.dmffpn.assign import Thresholds, match_by_distance, match_by_iou
from dfpn_core.models.dmffpn.neck import STRIDES
from dfpn_core.models.dmffpn.regression import Regression, inside
from dfpn_core.models.dmffpn.spec import DmffpnSpec
from dfpn_core.models.dmffpn.targets import BACKGROUND, Targets, picked, sample
from dfpn_core.models.grids import Level

_THRESHOLDS = Thresholds(positive_iou=0.7, negative_iou=0.3, best_is_positive=True)
_POSITIVE_SHARE = 0.5
_ASPECT_RATIOS = (0.5, 1.0, 2.0)
_NMS_IOU = 0.7


class Anchors(NamedTuple):
    """The A anchors of all levels, finest first, and what the network makes of them."""

    boxes: Tensor  # (A, 4)
    logits: Tensor  # (B, A)
    deltas: Tensor  # (B, A, 4)
    levels: list[Level]


class Regions(NamedTuple):
    """R for each image. Where it has fewer, the rest are not real."""

    boxes: Tensor  # (B, R, 4)
    is_real: Tensor  # (B, R)


class RPN(nn.Module):
    def __init__(self, settings: DmffpnSpec) -> None:
        super().__init__()
        self.settings = settings
        self.head = RPNHead(settings.pyramid_width, len(_ASPECT_RATIOS))
        self.regression = Regression(1, 1, settings)

    def forward(self, pyramid: Sequence[Tensor]) -> Anchors:
        maps = [*pyramid, functional.max_pool2d(pyramid[-1], 1, stride=2)]
        strides = *STRIDES, 2 * STRIDES[-1]
        boxes = list(map(anchor_boxes, maps, strides, self.settings.anchor_sizes_px))
        levels = [Level(s, *map_.shape[2:]) for s, map_ in zip(strides, maps, strict=True)]
        logits, deltas = (
            torch.cat([map_.permute(0, 2, 3, 1).flatten(1) for map_ in outputs], dim=1).float()
            for outputs in self.head(maps)
        )
        return Anchors(torch.cat(boxes), logits, deltas.unflatten(1, (-1, 4)), levels)

    def losses(self, anchors: Anchors, targets: Targets) -> dict[str, Tensor]:
        boxes = anchors.boxes.expand_as(anchors.deltas)
        if self.settings.anchor_assignment == "iou":
            match = match_by_iou(boxes, targets, _THRESHOLDS)
        else:
            match = match_by_distance(anchors.boxes, anchors.levels, targets)
        drawn = sample(boxes, match, targets, self.settings.sampled_anchors, _POSITIVE_SHARE, 0)
        is_object = (drawn.labels != BACKGROUND).float()
        return {
            "rpn_objectness": functional.binary_cross_entropy_with_logits(
                anchors.logits.gather(1, drawn.chosen), is_object, drawn.weights, reduction="sum"
            ),
            "rpn_box": self.regression.loss(picked(anchors.deltas, drawn.chosen), drawn),
        }

    @torch.no_grad()
    def propose(self, anchors: Anchors, height: int, width: int, count: int) -> Regions:
        """Each image's best `count` regions, after suppression within each level."""
        boxes, logits, first = [], [], 0
        for _, rows, columns in anchors.levels:
            own = anchors.logits.narrow(1, first, rows * columns * len(_ASPECT_RATIOS))
            best, chosen = _best(own, count)
            deltas, starts = picked(anchors.deltas, first + chosen), anchors.boxes[first + chosen]
            boxes.append(inside(self.regression.apply(deltas, starts), height, width))
            logits.append(_suppressed(boxes[-1], best, width))
            first += own.shape[1]
        best, chosen = _best(torch.cat(logits, dim=1), count)
        return Regions(picked(torch.cat(boxes, dim=1), chosen), best > -torch.inf)


def anchor_boxes(map_: Tensor, stride: int, size_px: float) -> Tensor:
    """(rows x columns x ratios, 4), in fp32: half precision cannot place a small box in a photo."""
    rows, columns = (torch.arange(count, device=map_.device) for count in map_.shape[2:])
    cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2).flatten(0, 1)
    stretch = torch.tensor(_ASPECT_RATIOS).sqrt().to(map_.device, non_blocking=True)
    sizes = size_px * torch.stack([1 / stretch, stretch], dim=1)
    return from_centres((cells[:, None] + 0.5) * stride, sizes).flatten(0, 1)


def _best(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """(B, N) -> each row's `count` highest, or all N, and their places."""
    count = cast(int, torch.sym_min(count, logits.shape[1]))
    if torch.compiler.is_exporting():
        # The tracer then sees one symbol, and not a formula to simplify at every operator.
        count = cast(int, torch.full((), count).item())
    return logits.topk(count, dim=1)


def _suppressed(boxes: Tensor, logits: Tensor, width: int) -> Tensor:
    """(B, N) `logits`, with minus infinity for each box that a better one of its image covers."""
    if boxes.is_cpu and len(boxes) > 1:  # Here a call costs no wait, and time grows as its square.
        images = zip(boxes.split(1), logits.split(1), strict=True)
        return torch.cat([_suppressed(*image, width) for image in images])
    # With the images side by side.
    shifts = torch.arange(len(boxes), device=boxes.device)[:, None, None] * width
    is_x = torch.arange(4, device=boxes.device) % 2 == 0
    scores = logits.flatten()
    kept = nms((boxes + shifts * is_x).flatten(0, 1), scores, _NMS_IOU)
    return torch.full_like(scores, -torch.inf).scatter(0, kept, scores[kept]).view_as(logits)
