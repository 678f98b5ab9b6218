"""The scale at which a model sees images, and the size of its training crops."""

import math
from collections.abc import Sequence

import numpy as np

from dfpn_core.data.records import Record
from dfpn_core.recipe import CropInput, Settings

_CANVAS_MULTIPLE = 32
# A large object still fits in its crop, with some context, when zoomed in.
_CROP_PER_OBJECT = 1.5


class Framing(Settings):
    """Fixed by the training data and stored with the model, so both see objects alike."""

    scale: float
    crop_px: int

    def resized(self, width: int, height: int) -> tuple[int, int]:
        """The size at which the network sees an image of this size."""
        return max(1, round(width * self.scale)), max(1, round(height * self.scale))


def choose_framing(settings: CropInput, records: Sequence[Record]) -> Framing:
    """Keep native pixels unless small objects can spare some or large ones would not fit."""
    boxes = np.concatenate([record.labels.boxes for record in records])
    classes = np.concatenate([record.labels.classes for record in records])
    sides = boxes[:, 2:] - boxes[:, :2]
    # Measured by class, so that a common class does not decide for a rare one.
    by_class = [sides[classes == index] for index in np.unique(classes)]
    small = min(np.percentile(np.sqrt(sides.prod(axis=1)), 10) for sides in by_class)
    large = max(np.percentile(sides.max(axis=1), 75) for sides in by_class)

    fitting = settings.max_size_px / _CROP_PER_OBJECT / large
    scale = float(f"{min(1.0, settings.small_object_px / small, fitting):.2g}")
    crop_px = padded(large * scale * _CROP_PER_OBJECT)
    return Framing(
        scale=scale, crop_px=min(max(crop_px, settings.min_size_px), settings.max_size_px)
    )


def padded(side_px: float) -> int:
    """The next length that every level's stride divides."""
    return math.ceil(side_px / _CANVAS_MULTIPLE) * _CANVAS_MULTIPLE
