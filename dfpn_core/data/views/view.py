"""Which part of an image a training sample shows, and how large."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import cv2
import numpy as np

from dfpn_core.data.framing import Framing
from dfpn_core.data.images import PADDING_GREY, Pixels
from dfpn_core.data.records import Floats, Integers, Labels

# An object of which less is in view is neither taught nor counted as background.
_LEAST_VISIBLE = 0.5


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

    def targets(self, labels: Labels, ignoring: bool = True) -> tuple[Floats, Integers, Floats]:
        """The boxes to learn, their classes, and the regions to ignore, on the canvas.

        Without `ignoring`, whatever shows of an object is learnt and all else is background.
        """
        boxes, visible = self._project(labels.boxes)
        if not ignoring:
            taught = (visible > 0) & ~labels.crowd
            return boxes[taught], labels.classes[taught], labels.ignored[:0]
        regions, region_visible = self._project(labels.ignored)
        taught = (visible >= _LEAST_VISIBLE) & ~labels.crowd
        ignored = np.concatenate([regions[region_visible > 0], boxes[~taught & (visible > 0)]])
        return boxes[taught], labels.classes[taught], ignored

    def _project(self, boxes: Floats) -> tuple[Floats, Floats]:
        corners = np.sort(boxes.reshape(-1, 2, 2) * self.stretch + self.shift, axis=1)
        clipped = corners.clip(0, (self.width, self.height))
        visible = np.diff(clipped, axis=1).prod(axis=2) / np.diff(corners, axis=1).prod(axis=2)
        return clipped.reshape(-1, 4), visible[:, 0]


class Views(ABC):
    """One way of showing the training images to a network."""

    framing: Framing  # For prediction.
    cached: Framing  # The copy that views are painted from.
    image_weights: Floats
    draws_a_pass: int
    pixels_a_draw: float
    remark: str | None = None  # About the framing, for the user.

    @abstractmethod
    def draw(self, index: int, rng: np.random.Generator) -> View:
        """A random view of the record at `index`."""
