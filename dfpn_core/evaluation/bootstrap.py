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
FEWEST_BOXES = 30  # For a class to count in the mean.
_SAMPLES, _SCORE_BINS, _MOST_UNITS = 1000, 64, 2000


class Interval(BaseModel):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Gains:
    exact: Floats  # (classes,)
    resampled: Floats  # (samples, classes); NaN where a resample has no object of a class
    counted: Flags  # (classes,)
    units: float  # Their effective count.

    def mean(self, tail: float, among: Flags | None = None) -> Interval:
        """Over the counted classes. The truth lies beyond each end with the chance `tail`."""
        classes = self.counted if among is None else among
        samples = self.resampled[:, classes]
        means = np.nanmean(samples[~np.isnan(samples).all(axis=1)], axis=1)
        # With few units the spread is itself uncertain: Student's t, by its series in 1/n.
        z, n = NormalDist().inv_cdf(1 - tail), self.units - 1
        reach = (z + (z**3 + z) / (4 * n)) * means.std() * math.sqrt(self.units / n)
        value = self.exact[classes].mean()
        return Interval(value=value, low=value - reach, high=value + reach)


class Bootstrap:
    def __init__(self, records: Sequence[Record], baseline: Matches) -> None:
        self._units, self.resamples = resampling_units(records)
        sizes = np.bincount(self._units)
        self.cuts_groups = len(sizes) > len({record.group for record in records})
        self._effective = effective_count(sizes)
        draws = np.random.default_rng(0).multinomial(
            len(sizes), [1 / len(sizes)] * len(sizes), _SAMPLES
        )
        self._weights = draws.astype(np.float32)
        self.boxes = baseline.objects[:, :, 0].sum(axis=0)
        self._baseline = _exact(baseline), self._resampled(baseline)

    @property
    def is_possible(self) -> bool:
        return self._effective >= FEWEST_UNITS and bool(self.boxes.any())

    def gains(self, other: Matches) -> Gains:
        exact, resampled = self._baseline
        is_common = self.boxes >= FEWEST_BOXES
        counted = is_common if is_common.any() else self.boxes > 0
        return Gains(
            _exact(other) - exact, self._resampled(other) - resampled, counted, self._effective
        )

    def _resampled(self, matches: Matches) -> Floats:
        objects = np.zeros((self._weights.shape[1], matches.objects.shape[1]))
        np.add.at(objects, self._units, matches.objects[:, :, 0])
        objects = self._weights @ objects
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
        groups[records[index].group].append(index)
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
