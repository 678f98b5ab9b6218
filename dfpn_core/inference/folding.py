"""A copy of a detector made faster for prediction."""

import copy
import functools
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from dfpn_core.device import Compute
from dfpn_core.models.blocks import CBS
from dfpn_core.models.contract import Detector
from dfpn_core.torch_internals import fused_conv

_SHAPES_KEPT = 4


def fold_batch_norm(detector: Detector) -> Detector:
    """Merge each batch norm into the convolution that is declared just before it."""
    folded = copy.deepcopy(detector).eval()
    for parent in list(folded.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return folded.requires_grad_(False)


def ready_to_predict(detector: Detector, compute: Compute) -> Detector:
    """Folded, on its device, and with weights in the form that its kernels read."""
    folded = compute.place(fold_batch_norm(detector))
    for module in folded.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            module.to(compute.dtype)  # Autocast would convert them for every image.
    if compute.device.type == "cpu" and compute.dtype == torch.bfloat16:
        for name, block in list(folded.named_modules()):
            if isinstance(block, CBS) and isinstance(block[0], nn.Conv2d):
                folded.set_submodule(name, _FusedCBS(block[0], block[-1]))
    return folded


class _FusedCBS(nn.Module):
    def __init__(self, conv: nn.Conv2d, activation: nn.Module) -> None:
        super().__init__()
        self.conv = conv
        self._for_shape = functools.lru_cache(_SHAPES_KEPT)(
            functools.partial(fused_conv, conv, activation)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self._for_shape(x.shape)(x.to(self.conv.weight.dtype))
