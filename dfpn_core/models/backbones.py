"""Backbones: images in, feature maps at strides 4, 8, 16 and 32 out."""

from torch import Tensor, nn

from dfpn_core.models.blocks import CBS, CSP, SPP


class CSPDarknet(nn.Module):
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

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = [self.stem(images)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]
