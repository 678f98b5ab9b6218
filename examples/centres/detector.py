"""Each cell at stride 8 says whether an object's centre lies in it, and where its box is."""

import torch
from torch import Tensor, nn
from torchvision.ops import sigmoid_focal_loss

from dfpn_core.boxes import centres, from_centres, generalised_iou
from dfpn_core.data.batches import Batch
from dfpn_core.models.blocks import CBS
from dfpn_core.models.contract import Candidates, Detector, Losses

from .spec import CentresSpec

_STRIDE = 8


class Centres(Detector):
    def __init__(self, spec: CentresSpec, classes: int) -> None:
        super().__init__()
        width = spec.width
        layers = CBS(3, width, 3, 2), CBS(width, width, 3, 2), CBS(width, 2 * width, 3, 2)
        self.backbone = nn.Sequential(*layers, CBS(2 * width, 2 * width, 5))
        self.box, self.classes = nn.Conv2d(2 * width, 4, 1), nn.Conv2d(2 * width, classes, 1)
        nn.init.constant_(self.classes.bias, -4)

    def classifiers(self) -> list[nn.Module]:
        return [self.classes]

    def forward(self, batch: Batch) -> Losses:
        boxes, logits = self._cells(batch.images)
        real = batch.labels >= 0
        column, row = (centres(batch.boxes[real]) // _STRIDE).long().unbind(dim=1)
        cells = batch.box_images[real], row, column
        targets = torch.zeros_like(logits)
        targets[*cells, batch.labels[real]] = 1
        sums = {
            "class": sigmoid_focal_loss(logits, targets, reduction="sum"),
            "box": (1 - generalised_iou(boxes[cells], batch.boxes[real])).sum(),
        }
        return Losses({name: one[None] for name, one in sums.items()}, real.sum().float()[None])

    def detect(self, images: Tensor) -> list[Candidates]:
        boxes, logits = self._cells(images)
        return list(map(Candidates, boxes.flatten(1, 2), logits.flatten(1, 2).sigmoid()))

    def _cells(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """-> (B, rows, columns, 4) boxes, and (B, rows, columns, classes) logits."""
        features = self.backbone(images)
        raw, logits = (
            head(features).permute(0, 2, 3, 1).float() for head in (self.box, self.classes)
        )
        rows, columns = (torch.arange(count, device=raw.device) for count in raw.shape[1:3])
        cells = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2)
        size = 2 * _STRIDE * raw[..., 2:].clamp(max=5).exp()
        return from_centres((cells + 0.5 + raw[..., :2]) * _STRIDE, size), logits
