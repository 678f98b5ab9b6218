"""Crops at the scale that the data's objects call for."""

import math
from collections.abc import Sequence

import numpy as np

from dfpn_core.data.framing import Framing, padded
from dfpn_core.data.records import Record
from dfpn_core.data.views.view import View, Views
from dfpn_core.recipe import CropInput

_MOST_CROPS_AN_IMAGE = 64
# A large object still fits in its crop, with some context, when zoomed in.
_CROP_PER_OBJECT = 1.5
_SMALLEST_OBJECT_PX = 8  # Where the classes cannot all fit, the small ones come first.
_DECIDING_BOXES = 30


class Crops(Views):
    """Draws square crops, most of them around an object, rare classes more often."""

    def __init__(
        self, settings: CropInput, records: Sequence[Record], start: Framing | None = None
    ) -> None:
        self._settings, self._records = settings, records
        scale, self._side, self.remark = _scale_and_crop(settings, records, start)
        self.framing = self.cached = Framing(scale=scale, crop_px=self._side)
        self.pixels_a_draw = self._side**2
        counts = np.bincount(np.concatenate([record.labels.classes for record in records]))
        self._class_weights = counts.clip(min=1.0) ** -settings.rare_class_power

        object_weights = np.array([self._class_weights[r.labels.classes].sum() for r in records])
        near = settings.near_object
        # An image is drawn either for one of its objects or for a look anywhere in it.
        for_objects = near * object_weights / object_weights.sum()
        self.image_weights = for_objects + (1 - near) / len(records)
        pixels = np.array([r.image.width * r.image.height for r in records]) * scale**2
        crops_to_cover = (pixels / self.pixels_a_draw).clip(1, _MOST_CROPS_AN_IMAGE)
        self.draws_a_pass = round(crops_to_cover.sum())
        self._near_object = for_objects / self.image_weights.clip(min=1e-300)

    def draw(self, index: int, rng: np.random.Generator) -> View:
        record, side = self._records[index], self._side
        stretch = self.framing.scale * math.exp(rng.uniform(*np.log(self._settings.zoom)))
        # How far the crop can slide; negative where the image is smaller than the crop.
        slack = np.array([record.image.width, record.image.height]) * stretch - side
        corner = rng.random(2) * slack
        if rng.random() < self._near_object[index]:
            weights = self._class_weights[record.labels.classes]
            box = rng.choice(record.labels.boxes, p=weights / weights.sum()) * stretch
            # Anywhere between the two crops that have the object at an edge.
            around = box[:2] + rng.random(2) * (box[2:] - side - box[:2])
            corner = np.where(slack > 0, around.clip(0, slack.clip(min=0)), corner)
        return View(np.full(2, stretch), -corner, side, side)


def _scale_and_crop(
    settings: CropInput, records: Sequence[Record], start: Framing | None
) -> tuple[float, int, str | None]:
    """Keep native pixels unless small objects can spare some or large ones would not fit.

    A start knows its objects at its own scale, so that stays unless the objects rule it out.
    """
    boxes = np.concatenate([record.labels.boxes for record in records])
    classes = np.concatenate([record.labels.classes for record in records])
    sides = boxes[:, 2:] - boxes[:, :2]
    # Measured by class, so that a common class does not decide for all; nor do a few stray boxes.
    counts = np.bincount(classes)
    deciding = np.flatnonzero(counts >= min(_DECIDING_BOXES, counts.max() / 10))
    by_class = [sides[classes == index] for index in deciding]
    small = min(np.percentile(np.sqrt(sides.prod(axis=1)), 10) for sides in by_class)
    large = max(np.percentile(sides.max(axis=1), 75) for sides in by_class)

    fitting = max(settings.max_size_px / _CROP_PER_OBJECT / large, _SMALLEST_OBJECT_PX / small)
    scale = float(f"{min(1.0, settings.small_object_px / small, fitting):.2g}")
    least_px, remark = settings.min_size_px, None
    if start and start.crop_px:
        if start.scale > scale and large * start.scale > settings.max_size_px:
            remark = (
                f"At its start's scale, {start.scale:g}, the large objects would not fit a crop."
            )
        elif start.scale < scale and small * start.scale < _SMALLEST_OBJECT_PX:
            remark = f"At its start's scale, {start.scale:g}, the small objects would be too small."
        else:
            scale, least_px = start.scale, max(least_px, start.crop_px)
            remark = "It keeps its start's scale."
    crop_px = max(padded(large * scale * _CROP_PER_OBJECT), least_px)
    return scale, min(crop_px, settings.max_size_px), remark
