"""The size at which a model sees an image."""

import math
from collections.abc import Sequence

import numpy as np

from dfpn_core.data.records import Record
from dfpn_core.settings import Settings

_CANVAS_MULTIPLE = 32


class Framing(Settings):
    """Fixed in training and stored with the model. A side's length, if given, sets the scale."""

    scale: float = 1
    long_side_px: int | None = None
    short_side_px: int | None = None
    crop_px: int | None = None  # What it was trained on, if not whole images.
    least_scale: float = 0  # No training image was shrunk more, so no larger photo is either.
    large_object_px: int | None = None  # At this scale, hardly any training object was longer.
    pixel_m: float | None = None  # What a pixel covered on the ground then, if the images said.

    def resized(self, width: int, height: int) -> tuple[int, int]:
        scale = self.scale_for(width, height)
        return max(1, round(width * scale)), max(1, round(height * scale))

    def scale_for(self, width: int, height: int) -> float:
        scale = self.scale
        if self.long_side_px:
            scale = self.long_side_px / max(width, height)
        elif self.short_side_px:
            scale = self.short_side_px / min(width, height)
        return max(scale, self.least_scale)

    def fitted_to(self, records: Sequence[Record]) -> "Framing":
        """With what the training images say about other photos."""
        scales = [self.scale_for(record.image.width, record.image.height) for record in records]
        sides = [
            (record.labels.boxes[:, 2:] - record.labels.boxes[:, :2]).max(axis=1) * scale
            for record, scale in zip(records, scales, strict=True)
        ]
        large_px = math.ceil(np.percentile(np.concatenate(sides), 99.5))
        return self.model_copy(update={"least_scale": min(scales), "large_object_px": large_px})


def padded(side_px: float) -> int:
    """The next length that every level's stride divides."""
    return math.ceil(side_px / _CANVAS_MULTIPLE) * _CANVAS_MULTIPLE
