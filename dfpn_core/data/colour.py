"""Colour augmentation, applied to a whole batch on its device."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from dfpn_core.data.records import Floats
from dfpn_core.recipe import ColourJitter

_MID_GREY = 127.5


def draw_changes(jitter: ColourJitter, rng: np.random.Generator) -> Floats:
    """One image's factors for brightness, contrast and saturation, and its turn of hue."""
    limits = np.array([jitter.brightness, jitter.contrast, jitter.saturation, jitter.hue])
    unchanged = np.array([1.0, 1, 1, 0])
    return np.asarray(rng.uniform(unchanged - limits, unchanged + limits))


def recolour(images: Tensor, changes: Tensor, space: Literal["rgb", "hsv"]) -> Tensor:
    """(B, H, W, 3) `uint8` and (B, 4) -> (B, 3, H, W) floats from 0 to 255, channels-last."""
    change = _in_rgb if space == "rgb" else _in_hsv
    pixels = change(images.flatten(1, 2).float(), *changes[:, :, None, None].unbind(1))
    return pixels.clamp_(0, 255).view(images.shape).permute(0, 3, 1, 2)


def _in_rgb(
    pixels: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor, hue: Tensor
) -> Tensor:
    same = torch.eye(3, device=pixels.device)
    to_grey, quarter_turn = 1 / 3, (same.roll(1, 1) - same.roll(-1, 1)) / 3**0.5
    angle = 2 * torch.pi * hue
    chroma = angle.cos() * (same - to_grey) + angle.sin() * quarter_turn
    mixing = brightness * contrast * (to_grey + saturation * chroma)
    return torch.baddbmm(brightness * (1 - contrast) * _MID_GREY, pixels, mixing)


def _in_hsv(
    pixels: Tensor, brightness: Tensor, contrast: Tensor, saturation: Tensor, hue: Tensor
) -> Tensor:
    value, strongest = pixels.max(dim=2, keepdim=True)
    chroma = value - pixels.amin(dim=2, keepdim=True)
    after, before = (pixels.gather(2, (strongest + step) % 3) for step in (1, 2))
    sixths = 2 * strongest + (after - before) / chroma.clamp(min=1) + 6 * hue
    saturation = (saturation * chroma / value.clamp(min=1)).clamp(max=1)
    value = (brightness * (contrast * (value - _MID_GREY) + _MID_GREY)).clamp(0, 255)
    # Red, green and blue are at full strength around sixths 0, 2 and 4.
    distance = ((sixths - 2 * torch.arange(3, device=pixels.device) + 3) % 6 - 3).abs()
    return value * (1 - saturation * (distance - 1).clamp(0, 1))
