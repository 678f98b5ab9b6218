"""The whole DFPN network."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from dfpn_core.data.batches import Batch
from dfpn_core.models.backbones import CSPDarknet, MobileNet, ResNet, SlimDarknet
from dfpn_core.models.blocks import CBS, use_relu
from dfpn_core.models.contract import Candidates, Detector, Losses
from dfpn_core.models.dfpn import distribution, sparse
from dfpn_core.models.dfpn.decode import Cells, decode
from dfpn_core.models.dfpn.head import Head
from dfpn_core.models.dfpn.loss import dfpn_losses
from dfpn_core.models.dfpn.neck import PAFPN, SCAM
from dfpn_core.models.dfpn.spec import DfpnSpec
from dfpn_core.models.dfpn.voting import voted_boxes

# Stem channels and bottlenecks: YOLOX's 64 x width and round(3 x depth).
_SIZES = {"p": (16, 1), "n": (16, 1), "s": (32, 1), "m": (48, 2), "l": (64, 3)}


class DFPN(Detector):
    new_parts = ("scam.",)

    def __init__(self, settings: DfpnSpec, classes: int) -> None:
        super().__init__()
        self.settings = settings
        width, depth = _SIZES[settings.size]
        head_width, slim = 4 * width, settings.is_slim
        backbone: CSPDarknet | SlimDarknet | MobileNet | ResNet
        match settings.backbone:
            case "cspdarknet":
                backbone = SlimDarknet() if slim else CSPDarknet(width, depth)
            case "mobilenetv4_conv_small":
                backbone = MobileNet()
            case name:
                backbone = ResNet(name)
        self.backbone = backbone
        c0, *pyramid_inputs = backbone.channels
        pyramid = SlimDarknet.channels[1:] if slim else (4 * width, 8 * width, 16 * width)
        self.neck = PAFPN(pyramid_inputs, pyramid, depth, bottom_up=settings.neck == "pafpn")
        self.locs = nn.ModuleList(CBS(channels, head_width) for channels in self.neck.channels)
        self.scam = (
            SCAM(c0, head_width, 0 if slim else depth, len(pyramid)) if settings.scam else None
        )
        class_inputs = 2 * head_width if settings.scam else head_width
        binned = settings.box_head == "distribution"
        self.heads = nn.ModuleList(
            Head(head_width, class_inputs, classes, binned, slim) for _ in pyramid
        )
        if slim:
            use_relu(self)
        # Unbound, so that a copy of this detector runs its own weights.
        self._training_cells = DFPN.predict_cells

    def classifiers(self) -> list[nn.Module]:
        return [head.get_submodule("classes") for head in self.heads]

    def adapted(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        weights = dict(weights)
        for level, head in enumerate(self.heads):
            keys = f"heads.{level}.box.weight", f"heads.{level}.box.bias"
            layer = [weights[key] for key in keys if key in weights]
            if head.binned and list(map(len, layer)) == [4, 4]:
                weights.update(zip(keys, distribution.from_direct(*layer), strict=True))
            kernel = weights.get(key := f"heads.{level}.class_branch.0.conv.weight")
            if self.scam is not None and kernel is not None and kernel.shape[1] == len(kernel):
                # Zeros on SCAM's half: the network starts as the function that was loaded.
                weights[key] = torch.cat([kernel, torch.zeros_like(kernel)], dim=1)
        return weights

    def predict_cells(self, images: Tensor) -> Cells:
        c0, *locs = self._features(images)
        semantics = locs if self.scam is None else self.scam(c0, locs)
        levels = zip(self.heads, locs, semantics, strict=True)
        return decode([head(loc, cls) for head, loc, cls in levels])

    def compile_network(self) -> None:
        """The losses stay eager: their shapes follow the boxes, and they are little of the work."""
        self._training_cells = torch.compile(DFPN.predict_cells, fullgraph=True)

    def forward(self, batch: Batch) -> Losses:
        return dfpn_losses(self._training_cells(self, batch.images), batch, self.settings)

    def detect(self, images: Tensor) -> list[Candidates]:
        return self._candidates(self.predict_cells(images))

    def detect_above(self, images: Tensor, min_score: float) -> list[Candidates]:
        if self.settings.is_slim:  # Its class branch costs less than choosing cells does.
            return self.detect(images)
        features, maps = self._features(images), []
        contexts = [None] * len(self.heads) if self.scam is None else self.scam.contexts
        for head, context, (below, loc) in zip(
            self.heads, contexts, pairwise(features), strict=True
        ):
            located = cast(Head, head).located(loc)
            wanted = located[..., 4].float().sigmoid() > min_score
            maps.append(
                torch.cat([located, sparse.class_logits(head, loc, context, below, wanted)], 3)
            )
        return self._candidates(decode(maps))

    def _features(self, images: Tensor) -> list[Tensor]:
        """`C_0`, and each level's `Loc`."""
        c0, *pyramid_inputs = self.backbone(images)
        return [c0, *(loc(p) for loc, p in zip(self.locs, self.neck(*pyramid_inputs), strict=True))]

    def _candidates(self, cells: Cells) -> list[Candidates]:
        boxes = voted_boxes(cells) if self.settings.box_voting else cells.boxes
        scores = cells.classes.sigmoid() * cells.objectness.sigmoid()[..., None]
        return list(map(Candidates, boxes.unbind(), scores.unbind()))
