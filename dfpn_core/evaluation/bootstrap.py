"""How much of the difference between two models' AP could be the luck of the images.

Images are resampled in units that err together, and both models see the same resamples. Scores
are binned, so that all resamples are one matrix product. The bins give only the spread: the gain
itself is exact.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from dfpn_core.data.records import Flags, Floats, Integers, Record, in_sequence
from dfpn_core.evaluation.matching import IOU_THRESHOLDS, Matches
from dfpn_core.evaluation.reductions import average_precision, sampled_area

FEWEST_UNITS = 20
_SAMPLES, _SCORE_BINS, _MOST_UNITS = 1000, 64, 2000


class Interval(BaseModel):
    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, reach: float) -> "Interval":
        """Of a difference in AP, which cannot pass 1."""
        return cls(value=value, low=max(value - reach, -1), high=min(value + reach, 1))

    @property
    def reach(self) -> float:
        return max(self.value - self.low, self.high - self.value)


@dataclass(frozen=True)
class Gains:
    exact: Floats  # (classes,)
    resampled: Floats  # (samples, classes); NaN where a resample has no object of a class
    holds: Flags  # (units, classes), whether a unit has an object of a class
    units: float  # Their effective count.

    def mean(self, tail: float, among: Flags) -> Interval:
        """Over those classes. The truth lies beyond each end with the chance `tail`."""
        value, units = self.exact[among].mean(), min(self.units, self.holds[:, among].any(1).sum())
        if units < 2:
            return Interval.around(value, math.inf)
        samples = self.resampled[:, among]
        means = np.nanmean(samples[~np.isnan(samples).all(axis=1)], axis=1)
        spread = means.std() * math.sqrt(units / (units - 1))
        return Interval.around(value, _students_t(1 - tail, units - 1) * spread)


def _students_t(share: float, n: float) -> float:
    """With few units the spread is itself uncertain. The quantile, by its series in 1/n."""
    z = NormalDist().inv_cdf(share)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return z + sum(term / n**power for power, term in enumerate(terms, start=1))


class Bootstrap:
    def __init__(self, records: Sequence[Record], baseline: Matches) -> None:
        self._units, self.resamples = resampling_units(records)
        sizes = np.bincount(self._units)
        self._effective = effective_count(sizes)
        draws = np.random.default_rng(0).multinomial(
            len(sizes), [1 / len(sizes)] * len(sizes), _SAMPLES
        )
        self._weights = draws.astype(np.float32)
        self.boxes = baseline.boxes_by_class
        self._objects = np.zeros((len(sizes), len(self.boxes)))
        np.add.at(self._objects, self._units, baseline.objects[:, :, 0])
        self._baseline = _exact(baseline), self._resampled(baseline)

    @property
    def is_possible(self) -> bool:
        return self._effective >= FEWEST_UNITS and bool(self.boxes.any())

    def gains(self, other: Matches) -> Gains:
        exact, resampled = self._baseline
        return Gains(
            _exact(other) - exact,
            self._resampled(other) - resampled,
            self._objects > 0,
            self._effective,
        )

    def _resampled(self, matches: Matches) -> Floats:
        objects = self._weights @ self._objects
        areas = np.zeros_like(objects)
        for label in np.flatnonzero(self.boxes).tolist():
            hits, alarms = self._binned(matches, label)
            found, wrong = hits.sum(axis=0), alarms.sum(axis=0)
            envelope, area = np.zeros_like(found), np.zeros_like(found)
            for new_hits, new_alarms in zip(hits, alarms, strict=True):
                envelope = np.maximum(envelope, found / np.maximum(found + wrong, 1))
                area += new_hits * envelope
                found, wrong = found - new_hits, wrong - new_alarms
            areas[:, label] = area.mean(axis=0)
        resampled: Floats = areas / np.where(objects > 0, objects, np.nan)
        return resampled

    def _binned(self, matches: Matches, label: int) -> list[NDArray[np.floating]]:
        """A class's hits and false alarms, each (score bins, thresholds, samples), worst first."""
        rows = np.flatnonzero(matches.classes == label)
        hit_scores = matches.scores[rows[matches.hits[rows, 0, 0]]]
        shares = np.linspace(0, 1, _SCORE_BINS)
        floors = (
            np.unique(np.quantile(hit_scores, shares, method="lower"))
            if len(hit_scores)
            else np.array([np.inf])
        )
        rows = rows[matches.scores[rows] >= floors[0]]  # What follows the last hit changes no AP.
        bins = np.searchsorted(floors, matches.scores[rows], side="right") - 1
        units = self._units[matches.images[rows]]
        shape = len(floors), len(IOU_THRESHOLDS), self._weights.shape[1]
        binned = []
        for flags in matches.hits, matches.false_alarms:
            row, threshold = flags[rows, 0].nonzero()
            cells = np.ravel_multi_index((bins[row], threshold, units[row]), shape)
            counts = np.bincount(cells, minlength=math.prod(shape)).reshape(-1, shape[2])
            binned.append((counts.astype(np.float32) @ self._weights.T).reshape(*shape[:2], -1))
        return binned


def effective_count(sizes: Integers) -> float:
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def resampling_units(records: Sequence[Record]) -> tuple[Integers, str]:
    """Each image's unit, and what the units are.

    They are the groups if those are enough, or else the longest blocks of frames that are.
    """
    groups = defaultdict(list)
    for index in sorted(range(len(records)), key=lambda index: in_sequence(records[index].name)):
        groups[records[index].flight].append(index)
    longest = largest_group = max(map(len, groups.values()))
    while True:
        units, count = np.zeros(len(records), np.int64), 0
        for frames in groups.values():
            blocks = math.ceil(len(frames) / longest)
            units[frames] = count + np.arange(len(frames)) * blocks // len(frames)
            count += blocks
        if longest == 1 or effective_count(np.bincount(units)) >= FEWEST_UNITS:
            break
        longest = int(0.9 * longest)
    what = "groups" if longest == largest_group else f"blocks of up to {longest} consecutive frames"
    # Independent units stay independent when several are bundled.
    return units % _MOST_UNITS, f"{count} {what}"


def _exact(matches: Matches) -> Floats:
    exact: Floats = average_precision(
        replace(matches, objects=matches.objects[..., :1]), sampled_area
    )[:, 0].mean(axis=1)
    return exact
