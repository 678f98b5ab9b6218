"""The whole DMFFPN network."""

from typing import cast

import torch
from torch import Tensor, nn

from dfpn_core.data.batches import Batch
from dfpn_core.models.backbones import ResNet
from dfpn_core.models.contract import Candidates, Detector, Losses
from dfpn_core.models.dmffpn.cascade import Cascade
from dfpn_core.models.dmffpn.neck import DensePyramid
from dfpn_core.models.dmffpn.pooling import RegionPool
from dfpn_core.models.dmffpn.rpn import RPN, Anchors
from dfpn_core.models.dmffpn.spec import DmffpnSpec
from dfpn_core.models.dmffpn.targets import Targets

_MOST_PROPOSALS = 20_000  # Suppression is quadratic.


class DMFFPN(Detector):
    def __init__(self, settings: DmffpnSpec, classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.backbone = backbone = ResNet(settings.backbone)
        self.neck = DensePyramid(backbone.channels, settings)
        self.rpn = RPN(settings)
        self.cascade = Cascade(classes, settings)

    def classifiers(self) -> list[nn.Module]:
        return [stage.classes for stage in self.cascade.stages]

    def forward(self, batch: Batch) -> Losses:
        count, _, height, width = batch.images.shape
        targets = Targets.of(batch)  # It waits, so it comes before the device has work.
        pool, anchors = self._first_stage(batch.images)
        regions = self.rpn.propose(anchors, height, width, self.settings.train_proposals)
        sums = self.rpn.losses(anchors, targets)
        sums |= self.cascade.losses(pool, regions, targets, height, width)
        # Each is a sum of per-image means, so images are what is counted.
        counts = batch.images.new_full((1,), count)
        return Losses({name: value[None] for name, value in sums.items()}, counts)

    def detect(self, images: Tensor) -> list[Candidates]:
        _, _, height, width = images.shape
        pool, anchors = self._first_stage(images)
        by_area = self.settings.test_proposals_a_megapixel * height * width // 10**6
        count = torch.sym_max(self.settings.test_proposals, torch.sym_min(by_area, _MOST_PROPOSALS))
        regions = self.rpn.propose(anchors, height, width, cast(int, count))
        return self.cascade.predict(pool, regions, height, width)

    def _first_stage(self, images: Tensor) -> tuple[RegionPool, Anchors]:
        pyramid = self.neck(self.backbone(images))
        return RegionPool(pyramid, self.settings.pooled_size), self.rpn(pyramid)
