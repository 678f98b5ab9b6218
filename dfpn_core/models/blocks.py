"""The convolutional blocks of YOLOX."""

from collections import OrderedDict

import torch
from torch import Tensor, nn


def concat(*maps: Tensor) -> Tensor:
    """Along the channels.

    Each map gets a slice of the gradient, with rows too short for a CPU's vector kernels. A dense
    copy costs less than they would lose.
    """
    for map_ in maps:
        if map_.requires_grad and map_.is_cpu and not torch.compiler.is_compiling():
            map_.register_hook(lambda slice_: slice_.contiguous(memory_format=torch.channels_last))
    return torch.cat(maps, dim=1)


class CBS(nn.Sequential):
    """Convolution, batch norm, SiLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        padding = (kernel - stride + 1) // 2
        super().__init__(
            OrderedDict(
                conv=nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
                norm=nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03),
                activation=nn.SiLU(),
            )
        )


def use_relu(network: nn.Module) -> None:
    """In place of each block's SiLU, which is slower and loses more in int8."""
    for block in network.modules():
        if isinstance(block, CBS):
            block.activation = nn.ReLU(inplace=True)


class Bottleneck(nn.Module):
    def __init__(self, channels: int, shortcut: bool) -> None:
        super().__init__()
        self.mix = CBS(channels, channels)
        self.spread = CBS(channels, channels, 3)
        self.shortcut = shortcut

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.spread(self.mix(x))
        return x + y if self.shortcut else y


class CSP(nn.Module):
    """A cross-stage partial block: half of the channels go through bottlenecks, half around."""

    def __init__(self, inputs: int, outputs: int, depth: int, shortcut: bool) -> None:
        super().__init__()
        half = outputs // 2
        self.enter = CBS(inputs, half)
        self.bottlenecks = nn.Sequential(*(Bottleneck(half, shortcut) for _ in range(depth)))
        self.bypass = CBS(inputs, half)
        self.merge = CBS(2 * half, outputs)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.merge(concat(self.bottlenecks(self.enter(x)), self.bypass(x)))
        return y


class SPP(nn.Module):
    """Spatial pyramid pooling over 5, 9 and 13 cells, as three 5-cell pools in a row."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = CBS(channels, channels // 2)
        self.pool = nn.MaxPool2d(5, stride=1, padding=2)
        self.merge = CBS(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        pyramid = [self.enter(x)]
        for _ in range(3):
            pyramid.append(self.pool(pyramid[-1]))
        y: Tensor = self.merge(concat(*pyramid))
        return y
