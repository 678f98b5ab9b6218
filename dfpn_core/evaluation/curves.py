"""Precision against recall at IoU 0.5, and the score threshold that balances them."""

from typing import NamedTuple

import numpy as np

from dfpn_core.data.records import Floats
from dfpn_core.evaluation.matching import Matches


class Curve(NamedTuple):
    """What keeping every detection down to each of `scores` gives."""

    scores: Floats
    precision: Floats
    recall: Floats


def precision_recall(matches: Matches, label: int | None = None) -> Curve:
    """Of one class, or of all together."""
    hits, objects = matches.hits[:, 0, 0], matches.objects[:, :, 0].sum(axis=0)
    counted = hits | matches.false_alarms[:, 0, 0]
    rows = np.flatnonzero(counted if label is None else counted & (matches.classes == label))
    rows = rows[np.argsort(-matches.scores[rows], kind="stable")]
    found, scores = hits[rows].cumsum(), matches.scores[rows]
    ends = np.flatnonzero(np.diff(scores, append=-np.inf))  # No threshold parts equal scores.
    total = objects.sum() if label is None else objects[label]
    return Curve(scores[ends], found[ends] / (ends + 1), found[ends] / max(total, 1))


def best_threshold(matches: Matches, label: int | None = None) -> float | None:
    """Detections above it have the highest F1. None if nothing was found."""
    scores, precision, recall = precision_recall(matches, label)
    if not recall.any():
        return None
    best = int((precision * recall / (precision + recall).clip(min=1e-12)).argmax())
    return float(f"{(scores[best] + np.append(scores, 0)[best + 1]) / 2:.4g}")
