"""A copy of a detector made faster for prediction."""

import copy
from itertools import pairwise

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from dfpn_core.models.contract import Detector


def fold_batch_norm(detector: Detector) -> Detector:
    """Merge each batch norm into the convolution that is declared just before it."""
    folded = copy.deepcopy(detector).eval()
    for parent in list(folded.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return folded.requires_grad_(False)
