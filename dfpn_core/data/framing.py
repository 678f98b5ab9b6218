"""The size at which a model sees an image."""

import math

from dfpn_core.recipe import Settings

_CANVAS_MULTIPLE = 32


class Framing(Settings):
    """Fixed in training and stored with the model. A side's length, if given, sets the scale."""

    scale: float = 1
    long_side_px: int | None = None
    short_side_px: int | None = None
    crop_px: int | None = None  # What it was trained on, if not whole images.

    def resized(self, width: int, height: int) -> tuple[int, int]:
        scale = self.scale
        if self.long_side_px:
            scale = self.long_side_px / max(width, height)
        elif self.short_side_px:
            scale = self.short_side_px / min(width, height)
        return max(1, round(width * scale)), max(1, round(height * scale))


def padded(side_px: float) -> int:
    """The next length that every level's stride divides."""
    return math.ceil(side_px / _CANVAS_MULTIPLE) * _CANVAS_MULTIPLE
