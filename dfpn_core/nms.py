"""Non-maximum suppression, in time that follows the overlaps and not the square of the boxes."""

from collections.abc import Iterator

import numpy as np

from dfpn_core.data.records import Flags, Floats, Integers

_PAIRS_AT_ONCE = 2**16  # They stay in the processor's cache.


def nms(boxes: Floats, scores: Floats, labels: Integers, iou: float, across: bool = False) -> Flags:
    """Which of (N, 4) boxes no better, surviving box of their class overlaps by more than `iou`.

    With `across`, it is a box of any other class that removes them.
    """
    kept = np.ones(len(scores), bool)
    if len(scores) < 2:
        return kept
    ranks = np.argsort(-scores, kind="stable").argsort()
    overlaps = _overlaps(boxes, labels * (not across), iou)
    pairs = np.concatenate([np.empty((2, 0), np.int64), *overlaps], axis=1)
    pairs = pairs[:, labels[pairs[0]] != labels[pairs[1]]] if across else pairs
    better, worse = np.where(ranks[pairs[0]] < ranks[pairs[1]], pairs, pairs[::-1])
    while len(worse):
        # A box that nothing threatens any more survives, and removes those that it overlaps.
        threatened = np.zeros_like(kept)
        threatened[worse] = True
        kept[worse[~threatened[better]]] = False
        still_open = kept[better] & kept[worse]
        better, worse = better[still_open], worse[still_open]
    return kept


def _overlaps(boxes: Floats, labels: Integers, iou: float) -> Iterator[Integers]:
    """Pairs of one class over that IoU, as (2, pairs), by a sweep from left to right."""
    boxes = boxes.astype(float)
    lefts = boxes[:, 0] + labels * (np.ptp(boxes[:, ::2]) + 1)  # Each class has its own stretch.
    order = lefts.argsort()
    lefts, (x1, y1, x2, y2) = lefts[order], boxes[order].T.copy()
    areas = (x2 - x1) * (y2 - y1)
    # A box that begins further right than this shares too little of the width.
    reach = np.searchsorted(lefts, lefts + (1 - iou) * (x2 - x1), side="right")
    counts = (reach - np.arange(1, len(lefts) + 1)).clip(min=0)
    cuts = np.flatnonzero(np.diff(counts.cumsum() // _PAIRS_AT_ONCE)) + 1
    for rows in np.split(np.arange(len(lefts)), cuts):
        own = counts[rows]
        a = rows.repeat(own)
        b = np.arange(len(a)) + (rows + 1 + own - own.cumsum()).repeat(own)
        heights = np.minimum(y2[a], y2[b]) - np.maximum(y1[a], y1[b])
        touch = np.flatnonzero(heights > 0)
        a, b = a[touch], b[touch]
        shared = heights[touch] * (np.minimum(x2[a], x2[b]) - x1[b])
        over = shared > iou * (areas[a] + areas[b] - shared)
        yield order[np.stack([a[over], b[over]])]
