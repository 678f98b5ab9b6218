"""DFPN's two pyramids: PAFPN for where an object is, SCAM for what it is."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from dfpn_core.models.blocks import CBS, CSP, concat


class PAFPN(nn.Module):
    """`P_l = PAFPN(C_1, C_2, C_3)`. Without `bottom_up` it is the top-down FPN alone."""

    def __init__(
        self, inputs: Sequence[int], outputs: Sequence[int], depth: int, bottom_up: bool
    ) -> None:
        super().__init__()
        (c1, c2, c3), (p1, p2, p3) = inputs, outputs
        self.bottom_up = bottom_up
        self.channels = p1, p2, p3 if bottom_up else c3
        self.reduce3 = CBS(c3, p2)
        self.top_down2 = CSP(p2 + c2, p2, depth, shortcut=False)
        self.reduce2 = CBS(p2, p1)
        self.top_down1 = CSP(p1 + c1, p1, depth, shortcut=False)
        if bottom_up:
            self.halve1 = CBS(p1, p1, 3, 2)
            self.bottom_up2 = CSP(2 * p1, p2, depth, shortcut=False)
            self.halve2 = CBS(p2, p2, 3, 2)
            self.bottom_up3 = CSP(2 * p2, p3, depth, shortcut=False)

    def forward(self, c1: Tensor, c2: Tensor, c3: Tensor) -> list[Tensor]:
        top = self.reduce3(c3)
        p2 = self.top_down2(concat(_doubled(top), c2))
        middle = self.reduce2(p2)
        p1 = self.top_down1(concat(_doubled(middle), c1))
        if not self.bottom_up:
            return [p1, p2, c3]
        p2 = self.bottom_up2(concat(self.halve1(p1), middle))
        return [p1, p2, self.bottom_up3(concat(self.halve2(p2), top))]


class SCAM(nn.Module):
    """`Cls_l = concat(Loc_l, P'_(l-1))`: each level also sees the one below it, halved."""

    def __init__(self, c0_channels: int, width: int, depth: int, levels: int) -> None:
        """With a `depth` of 0, `C_0` is only halved."""
        super().__init__()
        mix = CSP(c0_channels, c0_channels, depth, shortcut=False) if depth else nn.Identity()
        from_c0 = nn.Sequential(mix, CBS(c0_channels, width, 3, 2))
        from_loc = (
            nn.Sequential(CBS(width, width), CBS(width, width, 3, 2)) for _ in range(1, levels)
        )
        self.contexts = nn.ModuleList([from_c0, *from_loc])

    def forward(self, c0: Tensor, locs: Sequence[Tensor]) -> list[Tensor]:
        return [
            concat(loc, context(below))
            for loc, below, context in zip(locs, [c0, *locs[:-1]], self.contexts, strict=True)
        ]


def _doubled(x: Tensor) -> Tensor:
    doubled: Tensor = functional.interpolate(x, scale_factor=2.0, mode="nearest")
    return doubled
