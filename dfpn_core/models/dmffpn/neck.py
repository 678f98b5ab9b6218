"""The dense multiscale feature fusion pyramid."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfpn_core.models.blocks import concat
from dfpn_core.models.dmffpn.spec import DmffpnSpec

STRIDES = (4, 8, 16, 32)
_FINEST_LEVEL = 2


class DensePyramid(nn.Module):
    """`C_2..C_5 -> P*_2..P*_5`. Without dense levels it is a plain FPN."""

    def __init__(self, inputs: Sequence[int], settings: DmffpnSpec) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(_conv(c, settings.pyramid_width, 1) for c in inputs)
        self.fusions = nn.ModuleList(
            Fusion(inputs[i + 1 :] if i + _FINEST_LEVEL in settings.dense_levels else [], settings)
            for i in range(len(inputs))
        )

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        pyramid = [lateral(c) for lateral, c in zip(self.laterals, maps, strict=True)]
        for i in reversed(range(len(pyramid) - 1)):
            pyramid[i] = pyramid[i] + _enlarged(pyramid[i + 1], like=pyramid[i])
        return [fusion(pyramid[i], maps[i + 1 :]) for i, fusion in enumerate(self.fusions)]


class Fusion(nn.Module):
    """`P*_i = conv3x3(concat(P_i, up(conv1x1(C_j)) for j > i))`, or with a sum for the concat."""

    def __init__(self, coarser: Sequence[int], settings: DmffpnSpec) -> None:
        super().__init__()
        width, self.concatenates = settings.pyramid_width, settings.fusion == "concat"
        self.dense = nn.ModuleList(_conv(channels, width, 1) for channels in coarser)
        self.smooth = _conv(width * (1 + len(coarser)) if self.concatenates else width, width, 3)

    def forward(self, p: Tensor, coarser: Sequence[Tensor]) -> Tensor:
        dense = [_enlarged(conv(c), like=p) for conv, c in zip(self.dense, coarser, strict=False)]
        if dense:
            p = concat(p, *dense) if self.concatenates else sum(dense, p)
        fused: Tensor = self.smooth(p)
        return fused


def _conv(inputs: int, outputs: int, kernel: int) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)
    nn.init.xavier_uniform_(conv.weight)
    conv.bias = nn.Parameter(torch.zeros(outputs))
    return conv


def _enlarged(x: Tensor, like: Tensor) -> Tensor:
    # CUDA's autocast would make these, the largest maps, fp32.
    with torch.autocast("cuda", enabled=False) if x.is_cuda else nullcontext():
        enlarged: Tensor = functional.interpolate(x, like.shape[2:], mode="bilinear")
    return enlarged
