"""One model's gain over another on the same images: in all, by class and by source."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from pydantic import BaseModel

from dfpn_core.data.records import Flags, Record
from dfpn_core.evaluation.bootstrap import Bootstrap, Interval, effective_count
from dfpn_core.evaluation.matching import Matches
from dfpn_core.evaluation.protocols import common_classes, images_by

CONFIDENCE = 0.9
# Two equally good models differ by about this much AP on one flight. The frames of a few flights
# cannot show that, however many they are.
_LUCK_OF_A_FLIGHT, _ENOUGH_FLIGHTS = 0.02, 30


class Comparison(BaseModel):
    gain: Interval | None = None  # In the mean of the common classes.
    class_gains: dict[str, Interval] = {}
    source_gains: dict[str, Interval] = {}
    resampled: str | None = None
    confidence: float | None = None  # Of the intervals.


def compare(
    records: Sequence[Record], new: Matches, old: Matches, classes: Sequence[str], shared: Flags
) -> Comparison:
    """Only the classes that are `shared` count in a mean, and one of them must have a box."""
    whole = _Gains(records, new, old)
    sources = images_by(records, "source")
    parts = {
        name: _Gains([records[i] for i in images], new.on(images), old.on(images))
        if len(sources) > 1
        else whole
        for name, images in sources.items()
        if old.objects[images][:, shared, 0].any()
    }
    return Comparison(
        gain=whole.mean(shared),
        class_gains={
            name: whole.mean(np.arange(len(classes)) == label)
            for label, name in enumerate(classes)
            if whole.bootstrap.boxes[label]
        },
        source_gains={name: part.mean(shared) for name, part in parts.items()},
        resampled=whole.bootstrap.resamples,
        confidence=CONFIDENCE,
    )


class _Gains:
    def __init__(self, records: Sequence[Record], new: Matches, old: Matches) -> None:
        self.bootstrap = Bootstrap(records, old)
        self._gains = self.bootstrap.gains(new)
        flights = images_by(records, "group").values()
        self._objects = np.array([old.objects[images, :, 0].sum(axis=0) for images in flights])

    def mean(self, among: Flags) -> Interval:
        counted = common_classes(self.bootstrap.boxes * among)
        sampled = self._gains.mean((1 - CONFIDENCE) / 2, counted)
        weights = (self._objects[:, counted] / self.bootstrap.boxes[counted]).mean(axis=1)
        unshown = max(0, 1 / effective_count(weights) - 1 / _ENOUGH_FLIGHTS)
        luck = NormalDist().inv_cdf((1 + CONFIDENCE) / 2) * _LUCK_OF_A_FLIGHT * math.sqrt(unshown)
        return Interval.around(sampled.value, math.hypot(sampled.reach, luck))
