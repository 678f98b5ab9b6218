"""Colour augmentation as one affine map an image, applied to a whole batch on its device."""

import numpy as np
import torch
from torch import Tensor

from dfpn_core.data.records import Floats
from dfpn_core.recipe import ColourJitter

_MID_GREY = 127.5
_TO_GREY = np.full((3, 3), 1 / 3)
_QUARTER_TURN_ABOUT_GREY = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]]) / np.sqrt(3)


def draw_colour_map(jitter: ColourJitter, rng: np.random.Generator) -> Floats:
    """A (4, 3) matrix that takes `r, g, b, 1` to the new colour."""
    limits = np.array([jitter.brightness, jitter.contrast, jitter.saturation, jitter.hue])
    brightness, contrast, saturation, hue = rng.uniform(-limits, limits)
    angle = 2 * np.pi * hue
    chroma = np.cos(angle) * (np.eye(3) - _TO_GREY) + np.sin(angle) * _QUARTER_TURN_ABOUT_GREY
    mixing = (_TO_GREY + (1 + saturation) * chroma) * (1 + contrast)
    colour_map: Floats = (1 + brightness) * np.vstack([mixing, np.full(3, -contrast * _MID_GREY)])
    return colour_map


def recolour(images: Tensor, colour_maps: Tensor) -> Tensor:
    """(B, H, W, 3) `uint8` and (B, 4, 3) -> (B, 3, H, W) floats from 0 to 255, channels-last."""
    pixels = images.flatten(1, 2).float()
    mapped = torch.baddbmm(colour_maps[:, 3:], pixels, colour_maps[:, :3]).clamp_(0, 255)
    return mapped.view(images.shape).permute(0, 3, 1, 2)
