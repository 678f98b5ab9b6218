"""Which images are most worth a person's time."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from dfpn_core.data.images import Pixels
from dfpn_core.data.records import Floats
from dfpn_core.detections import Detections

_LOOK_PX = 16
# Correlations of two looks: from the first, images share some worth; at the second, they are one.
_ALIKE, _NEAR_DUPLICATE = 0.5, 0.97
_SURE_WORTH = 0.25  # Of an object that the model is sure of, beside one that it is most unsure of.


class Prospect(NamedTuple):
    look: NDArray[np.float32]
    worth: Floats  # (classes,): about how many objects it would teach something by.


def look_of(pixels: Pixels) -> NDArray[np.float32]:
    """A thumbnail of unit length, so that a product of two is their correlation."""
    step = max(1, min(pixels.shape[:2]) // (8 * _LOOK_PX))
    small = cv2.resize(pixels[::step, ::step], (_LOOK_PX,) * 2, interpolation=cv2.INTER_AREA)
    look = small.mean(axis=2, dtype=np.float32).ravel()
    look = np.append(look - look.mean(), np.float32(1))  # Blank images are then alike too.
    return np.asarray(look / np.linalg.norm(look), np.float32)


def worth_of(found: Detections, thresholds: Floats) -> Floats:
    """A score at its class's threshold is an even chance."""
    odds = (found.scores / thresholds[found.labels].clip(min=1e-3)) ** 2
    chance = odds / (1 + odds)
    worth = _SURE_WORTH * chance + 4 * chance * (1 - chance)
    return np.bincount(found.labels, worth, len(thresholds)).astype(float)


def picked(prospects: Sequence[Prospect], count: int) -> list[int]:
    """Best first. Fewer than `count`, if the rest are near-duplicates of these.

    Each pick adds most to the sum over the classes of the root of their worth, so a class counts
    for more while the picks have little of it.
    """
    if not prospects:
        return []
    looks, worth = map(np.stack, zip(*prospects, strict=True))
    have, nearest, picks = np.ones(worth.shape[1]), np.zeros(len(looks)), list[int]()
    while len(picks) < count and (is_open := nearest < _NEAR_DUPLICATE).any():
        novelty = ((1 - nearest) / (1 - _ALIKE)).clip(max=1)
        gain = (np.sqrt(have + worth) - np.sqrt(have)).sum(axis=1) + 1e-6
        picks.append(best := int(np.where(is_open, gain * novelty, -1).argmax()))
        have, nearest = have + worth[best], np.maximum(nearest, looks @ looks[best])
    return picks
