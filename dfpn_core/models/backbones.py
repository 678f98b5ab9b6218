"""Backbones: images in, feature maps at strides 4, 8, 16 and 32 out."""

from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn

from dfpn_core.detector_spec import ResNetName
from dfpn_core.models.blocks import CBS, CSP, SPP


class _Stages(nn.Module):
    stem: nn.Module
    stages: nn.ModuleList

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class CSPDarknet(_Stages):
    def __init__(self, width: int, depth: int) -> None:
        """`width` is the stem's channel count, and `depth` the first stage's bottlenecks."""
        super().__init__()
        self.channels = c0, c1, c2, c3 = 2 * width, 4 * width, 8 * width, 16 * width
        # The same function as YOLOX's Focus (space-to-depth, then 3x3), without the copy.
        self.stem = CBS(3, width, kernel=6, stride=2)
        self.stages = nn.ModuleList(
            [
                nn.Sequential(CBS(width, c0, 3, 2), CSP(c0, c0, depth, shortcut=True)),
                nn.Sequential(CBS(c0, c1, 3, 2), CSP(c1, c1, 3 * depth, shortcut=True)),
                nn.Sequential(CBS(c1, c2, 3, 2), CSP(c2, c2, 3 * depth, shortcut=True)),
                nn.Sequential(CBS(c2, c3, 3, 2), SPP(c3), CSP(c3, c3, depth, shortcut=False)),
            ]
        )


class SlimDarknet(_Stages):
    """It has no map at stride 2, and few channels where only large objects would use them."""

    channels = 32, 64, 96, 128

    def __init__(self) -> None:
        super().__init__()
        c0, c1, c2, c3 = self.channels
        self.stem = CBS(3, c0, kernel=8, stride=4)
        self.stages = nn.ModuleList(
            [
                CSP(c0, c0, 1, shortcut=True),
                nn.Sequential(CBS(c0, c1, 3, 2), CSP(c1, c1, 2, shortcut=True)),
                nn.Sequential(CBS(c1, c2, 3, 2), CSP(c2, c2, 2, shortcut=True)),
                nn.Sequential(CBS(c2, c3, 3, 2), SPP(c3), CSP(c3, c3, 1, shortcut=False)),
            ]
        )


class _FromTimm(nn.Module):
    """It has the normalisation that ImageNet weights expect."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor([0.485, 0.456, 0.406]))
        self.register_buffer("deviation", 255 * torch.tensor([0.229, 0.224, 0.225]))

    def _normalised(self, images: Tensor) -> Tensor:
        return (images - self.mean.view(3, 1, 1)) / self.deviation.view(3, 1, 1)


class ResNet(_FromTimm):
    def __init__(self, name: ResNetName) -> None:
        super().__init__()
        self.resnet = resnet = _timm_features(name)
        self.channels: tuple[int, ...] = tuple(resnet.feature_info.channels())

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.resnet(self._normalised(images)))


class MobileNet(_FromTimm):
    """MobileNetV4-Conv-S, less its last layer, which only widens the map for a classifier."""

    channels = 32, 64, 96, 128

    def __init__(self) -> None:
        super().__init__()
        whole = _timm_features("mobilenetv4_conv_small")
        self.conv_stem, self.bn1, self.blocks = whole.conv_stem, whole.bn1, whole.blocks[:4]
        # timm's norms hold their activations, which folding or synchronising them would lose.
        for name, block in list(self.named_modules()):
            for key, norm in block.named_children():
                if hasattr(norm, "act"):
                    plain = {
                        "conv": block.conv,
                        key: nn.BatchNorm2d(norm.num_features),
                        "act": norm.act,
                    }
                    self.set_submodule(name, nn.Sequential(OrderedDict(plain)))

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.bn1(self.conv_stem(self._normalised(images))).relu()]
        for stage in self.blocks:
            maps.append(stage(maps[-1]))
        return maps[1:]


def _timm_features(name: str) -> Any:
    import timm  # It takes seconds, which other backbones need not wait for.

    return timm.create_model(name, features_only=True, out_indices=(1, 2, 3, 4))
