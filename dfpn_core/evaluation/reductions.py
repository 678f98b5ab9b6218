"""From the matcher's table to precision and recall."""

from collections.abc import Callable

import numpy as np

from dfpn_core.data.records import Floats, Integers
from dfpn_core.evaluation.matching import IOU_THRESHOLDS, SIZE_BANDS, Matches
from dfpn_core.scores import Metrics

_RECALL_POINTS = np.linspace(0, 1, 101)
_AT_50, _AT_75 = 0, 5  # Positions in IOU_THRESHOLDS.

# The best precision at or after each hit, and the number of objects -> AP.
Area = Callable[[Floats, int], float]


def sampled_area(envelope: Floats, objects: int) -> float:
    reached = np.searchsorted(np.arange(1, len(envelope) + 1) / objects, _RECALL_POINTS)
    return float(np.append(envelope, 0.0)[reached].mean())


def exact_area(envelope: Floats, objects: int) -> float:
    return float(envelope.sum() / objects)


def average_precision(matches: Matches, area: Area) -> Floats:
    """-> (classes, size bands, thresholds); NaN where there is no object."""
    objects = matches.objects.sum(axis=0)
    precision = np.full((*objects.shape, len(IOU_THRESHOLDS)), np.nan)
    by_score = np.argsort(-matches.scores, kind="stable")
    for label in np.flatnonzero(objects[:, 0]):
        rows = by_score[matches.classes[by_score] == label]
        # Most detections touch no box, and so count alike at every threshold.
        is_near = matches.is_near[rows]
        others = matches.false_alarms[rows, :, 0] & ~is_near[:, None]
        hits = matches.hits[rows[is_near]].transpose(1, 2, 0).copy()
        counted = hits | matches.false_alarms[rows[is_near]].transpose(1, 2, 0)
        for band in np.flatnonzero(objects[label]):
            places = counted[band].cumsum(axis=1) + others[:, band].cumsum()[is_near]
            precision[label, band] = [
                area(_envelope(place[hit]), objects[label, band])
                for hit, place in zip(hits[band], places, strict=True)
            ]
    return precision


def recall(matches: Matches, limit: int) -> Floats:
    """-> (classes,), averaged over the thresholds; NaN where there is no object."""
    objects = matches.objects[:, :, 0].sum(axis=0)
    rows = matches.ranks < limit
    found = np.bincount(matches.classes[rows], matches.hits[rows, 0].mean(axis=1), len(objects))
    return found / np.where(objects > 0, objects, np.nan)


def ap_metrics(precision: Floats) -> Metrics:
    """From (..., size bands, thresholds)."""
    bands = {f"AP{band}": mean(precision[..., i, :]) for i, band in enumerate(SIZE_BANDS) if band}
    return overall_metrics(precision) | bands


def overall_metrics(precision: Floats) -> Metrics:
    overall = precision[..., 0, :]
    return {
        "AP": mean(overall),
        "AP50": mean(overall[..., _AT_50]),
        "AP75": mean(overall[..., _AT_75]),
    }


def mean(values: Floats) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))


def _envelope(hit_places: Integers) -> Floats:
    """From each hit's place among the detections that count, from 1."""
    precision = np.arange(1, len(hit_places) + 1) / hit_places
    return np.maximum.accumulate(precision[::-1])[::-1]
