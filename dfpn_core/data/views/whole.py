"""Whole images, resized as the papers do. A pass shows each image once."""

from collections.abc import Sequence

import numpy as np

from dfpn_core.data.framing import Framing
from dfpn_core.data.records import Record
from dfpn_core.data.views.view import View, Views
from dfpn_core.recipe import LetterboxInput, ShortSideInput


class _WholeImages(Views):
    def __init__(self, records: Sequence[Record]) -> None:
        self._sizes = np.array([(record.image.width, record.image.height) for record in records])
        self.image_weights, self.draws_a_pass = np.ones(len(records)), len(records)


class Letterboxes(_WholeImages):
    def __init__(self, settings: LetterboxInput, records: Sequence[Record]) -> None:
        super().__init__(records)
        self._settings = settings
        self.framing = Framing(long_side_px=settings.test_size_px or settings.size_px)
        # Zooming in shows the photo's own detail, not an enlarged thumbnail.
        closest_px = round(settings.size_px * max(settings.zoom))
        self.cached = (
            Framing(long_side_px=closest_px) if closest_px < self._sizes.max() else Framing()
        )
        self.pixels_a_draw = settings.size_px**2

    def draw(self, index: int, rng: np.random.Generator) -> View:
        size = self._sizes[index]
        side = self._settings.size_px
        jitter = self._settings.aspect_jitter
        shape = size * rng.uniform(1 - jitter, 1 + jitter, 2)
        shown = shape / shape.max() * side * rng.uniform(*self._settings.zoom)
        return View(shown / size, rng.random(2) * (side - shown), side, side)


class ShortSides(_WholeImages):
    def __init__(self, settings: ShortSideInput, records: Sequence[Record]) -> None:
        super().__init__(records)
        self.framing = self.cached = Framing(short_side_px=settings.size_px)
        elongation = (self._sizes.max(axis=1) / self._sizes.min(axis=1)).mean()
        self.pixels_a_draw = settings.size_px**2 * elongation

    def draw(self, index: int, rng: np.random.Generator) -> View:
        size = self._sizes[index]
        width, height = self.framing.resized(*size.tolist())
        return View((width, height) / size, np.zeros(2), width, height)
