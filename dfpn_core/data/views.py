"""Geometric augmentation: which part of an image a training sample shows, and how large."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from dfpn_core.data.framing import Framing
from dfpn_core.data.images import PADDING_GREY, Pixels
from dfpn_core.data.records import Floats, Integers, Labels, Record
from dfpn_core.recipe import CropInput

# An object of which less is in view is neither taught nor counted as background.
_LEAST_VISIBLE = 0.5
_MOST_CROPS_AN_IMAGE = 64


@dataclass(frozen=True)
class View:
    """Shows the image's point p at `p * stretch + shift` on a canvas. A negative stretch flips."""

    stretch: Floats  # (2,) as x, y
    shift: Floats
    width: int
    height: int

    def flipped(self) -> "View":
        mirror = np.array([-1.0, 1.0])
        shift = self.shift * mirror + (self.width, 0)
        return View(self.stretch * mirror, shift, self.width, self.height)

    def paint(self, pixels: Pixels, original_size: tuple[int, int], canvas: Pixels) -> None:
        """Fill `canvas` from `pixels`, which may be a resized copy of the image."""
        stretch = self.stretch * original_size / pixels.shape[1::-1]
        # OpenCV puts whole coordinates at pixel centres; boxes put them at corners.
        matrix = np.column_stack([np.diag(stretch), self.shift + (stretch - 1) / 2])
        size = canvas.shape[1], canvas.shape[0]
        cv2.warpAffine(pixels, matrix, size, dst=canvas, borderValue=(PADDING_GREY,) * 3)

    def targets(self, labels: Labels) -> tuple[Floats, Integers, Floats]:
        """The boxes to learn, their classes, and the regions to ignore, on the canvas."""
        boxes, visible = self._project(labels.boxes)
        regions, region_visible = self._project(labels.ignored)
        taught = (visible >= _LEAST_VISIBLE) & ~labels.crowd
        ignored = np.concatenate([regions[region_visible > 0], boxes[~taught & (visible > 0)]])
        return boxes[taught], labels.classes[taught], ignored

    def _project(self, boxes: Floats) -> tuple[Floats, Floats]:
        corners = np.sort(boxes.reshape(-1, 2, 2) * self.stretch + self.shift, axis=1)
        clipped = corners.clip(0, (self.width, self.height))
        visible = np.diff(clipped, axis=1).prod(axis=2) / np.diff(corners, axis=1).prod(axis=2)
        return clipped.reshape(-1, 4), visible[:, 0]


class Crops:
    """Draws square crops, most of them around an object, rare classes more often."""

    def __init__(self, settings: CropInput, framing: Framing, records: Sequence[Record]) -> None:
        self._settings, self._framing = settings, framing
        counts = np.bincount(np.concatenate([record.labels.classes for record in records]))
        self._class_weights = counts.clip(min=1.0) ** -settings.rare_class_power

        appeal = np.array([self._class_weights[r.labels.classes].sum() for r in records])
        near = settings.near_object
        # An image is drawn either for one of its objects or for a look anywhere in it.
        for_objects = near * appeal / appeal.sum()
        self.image_weights: Floats = for_objects + (1 - near) / len(records)
        pixels = np.array([r.image.width * r.image.height for r in records]) * framing.scale**2
        crops_to_cover = (pixels / framing.crop_px**2).clip(1, _MOST_CROPS_AN_IMAGE)
        self.draws_a_pass = round(crops_to_cover.sum())
        self.pixels_a_draw = framing.crop_px**2
        self._near_object = for_objects / self.image_weights.clip(min=1e-300)
        self._records = records

    def view(self, index: int, rng: np.random.Generator) -> View:
        record, side = self._records[index], self._framing.crop_px
        stretch = self._framing.scale * math.exp(rng.uniform(*np.log(self._settings.zoom)))
        # How far the crop can slide; negative where the image is smaller than the crop.
        slack = np.array([record.image.width, record.image.height]) * stretch - side
        corner = rng.random(2) * slack
        if rng.random() < self._near_object[index]:
            weights = self._class_weights[record.labels.classes]
            box = rng.choice(record.labels.boxes, p=weights / weights.sum()) * stretch
            # Anywhere between the two crops that have the object at an edge.
            around = box[:2] + rng.random(2) * (box[2:] - side - box[:2])
            corner = np.where(slack > 0, around.clip(0, slack.clip(min=0)), corner)
        view = View(np.full(2, stretch), -corner, side, side)
        return view.flipped() if rng.random() < self._settings.flip else view
