"""One level's decoupled head."""

import math

import torch
from torch import Tensor, nn

from dfpn_core.models.blocks import CBS
from dfpn_core.models.dfpn import distribution

# Nearly every cell is background; starting there keeps the first steps calm.
_PRIOR_LOGIT = math.log(0.01 / 0.99)


class Head(nn.Module):
    def __init__(
        self, width: int, class_inputs: int, classes: int, binned: bool, slim: bool
    ) -> None:
        """If it is `slim`, only the first block of the box branch looks at other cells."""
        super().__init__()
        self.binned, kernel = binned, 1 if slim else 3
        self.box_branch = nn.Sequential(CBS(width, width, 3), CBS(width, width, kernel))
        self.class_branch = nn.Sequential(
            CBS(class_inputs, width, kernel), CBS(width, width, kernel)
        )
        self.box = nn.Conv2d(width, 4 * distribution.BINS if binned else 4, 1)
        self.objectness = _scorer(width, 1)
        self.classes = _scorer(width, classes)

    def forward(self, loc: Tensor, cls: Tensor) -> Tensor:
        """-> (B, H, W, 5 + classes): centre offset, log size, objectness and class logits."""
        classes = self.classes(self.class_branch(cls)).permute(0, 2, 3, 1)
        return torch.cat([self.located(loc), classes], dim=3)

    def located(self, loc: Tensor) -> Tensor:
        """The first five of those."""
        loc = self.box_branch(loc)
        box, objectness = (layer(loc).permute(0, 2, 3, 1) for layer in (self.box, self.objectness))
        return torch.cat([distribution.means(box) if self.binned else box, objectness], dim=3)


def _scorer(width: int, outputs: int) -> nn.Conv2d:
    conv = nn.Conv2d(width, outputs, 1)
    conv.bias = nn.Parameter(torch.full((outputs,), _PRIOR_LOGIT))
    return conv
