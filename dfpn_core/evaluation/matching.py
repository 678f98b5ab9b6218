"""The one matcher: greedy by score, as COCO defines it, for all images and thresholds at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dfpn_core.data.records import Flags, Floats, Integers
from dfpn_core.detections import Detections

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
# Areas in square pixels, both ends included. The keys are the suffixes of AP's names.
SIZE_BANDS = {
    "": (0, np.inf),
    "t": (0, 16**2 - 1e-9),
    "s": (0, 32**2),
    "m": (32**2, 96**2),
    "l": (96**2, np.inf),
}
EVERY_CLASS = -1
_DETECTIONS_AT_ONCE = 1024  # Bounds the overlap matrix of a very crowded image.


class Truth(NamedTuple):
    """One image's boxes, as a protocol sees them."""

    boxes: Floats
    classes: Integers  # Or EVERY_CLASS.
    optional: Flags  # Finding it earns nothing, and missing it costs nothing.
    crowd: Flags  # It absorbs any number of the detections that lie on it.
    counted: Flags  # It is among the objects that recall is a share of.


@dataclass(frozen=True)
class Matches:
    """A row for each of D detections, under S size bands and T IoU thresholds."""

    images: Integers  # (D,)
    boxes: Floats  # (D, 4)
    classes: Integers  # (D,)
    scores: Floats  # (D,)
    ranks: Integers  # (D,), by score within its image and class, from 0
    hits: Flags  # (D, S, T)
    false_alarms: Flags  # (D, S, T); a detection that is neither is ignored
    objects: Integers  # (images, classes, S), how many there are to find
    found: Integers  # (D,), the box that it hits at IoU 0.5, counted over all images; or -1
    is_near: Flags  # (D,), whether it overlaps any box enough to match it

    @property
    def boxes_by_class(self) -> Integers:
        boxes: Integers = self.objects[:, :, 0].sum(axis=0)
        return boxes

    def on(self, images: Sequence[int]) -> "Matches":
        """Only these images, numbered anew."""
        starts, ends = (np.searchsorted(self.images, images, side) for side in ("left", "right"))
        rows = np.concatenate(list(map(np.arange, starts, ends)))
        columns = {name: column[rows] for name, column in vars(self).items() if name != "objects"}
        columns["images"] = np.repeat(np.arange(len(images)), ends - starts)
        return Matches(**columns, objects=self.objects[images])


class _Pairs(NamedTuple):
    """Detections and boxes that overlap enough to match at some threshold."""

    detections: Integers
    boxes: Integers
    overlaps: Floats


def match(
    truths: Sequence[Truth], detections: Sequence[Detections], class_count: int, limit: int
) -> Matches:
    """Match each image's best `limit` detections of each class to its boxes."""
    ranked = [_ranked(found, limit) for found in detections]
    boxes, scores, classes, ranks = map(np.concatenate, zip(*ranked, strict=True))
    images = np.repeat(np.arange(len(truths)), [len(image[0]) for image in ranked])
    truth = Truth(*map(np.concatenate, zip(*truths, strict=True)))
    truth_images = np.repeat(np.arange(len(truths)), [len(image.boxes) for image in truths])

    bands = _in_bands(truth.boxes)
    required = ~truth.optional[:, None] & bands
    objects = np.zeros((len(truths), class_count, len(SIZE_BANDS)), np.int64)
    np.add.at(objects, (truth_images, truth.classes), truth.counted[:, None] & bands)

    pairs = _find_pairs(boxes, classes, images, truth, truth_images)
    contests = images * class_count + classes
    matched, hits, found = _match_greedily(pairs, contests, required, truth.crowd)
    false_alarms = ~matched & _in_bands(boxes)[..., None]
    is_near = np.bincount(pairs.detections, minlength=len(scores)) > 0
    return Matches(
        images, boxes, classes, scores, ranks, hits, false_alarms, objects, found, is_near
    )


def _ranked(found: Detections, limit: int) -> tuple[Floats, Floats, Integers, Integers]:
    order = np.lexsort([-found.scores, found.labels])
    ranks = _position_in_run(found.labels[order])
    order = order[ranks < limit]
    return found.boxes[order], found.scores[order], found.labels[order], ranks[ranks < limit]


def _position_in_run(ascending: Integers) -> Integers:
    return np.arange(len(ascending)) - np.searchsorted(ascending, ascending)


def _areas(boxes: Floats) -> Floats:
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def _in_bands(boxes: Floats) -> Flags:
    low, high = np.array(list(SIZE_BANDS.values())).T
    areas = _areas(boxes)[:, None]
    inside: Flags = (areas >= low) & (areas <= high)
    return inside


def _find_pairs(
    boxes: Floats, classes: Integers, images: Integers, truth: Truth, truth_images: Integers
) -> _Pairs:
    touching = [np.empty((2, 0), np.int64)]
    for image in np.unique(truth_images):
        first, last = np.searchsorted(images, [image, image + 1])
        left, right = np.searchsorted(truth_images, [image, image + 1])
        x1, y1, x2, y2 = truth.boxes[left:right].T.copy()
        for start in range(first, last, _DETECTIONS_AT_ONCE):
            some = boxes[start : min(start + _DETECTIONS_AT_ONCE, last), :, None]
            touch = (some[:, 0] < x2) & (some[:, 2] > x1) & (some[:, 1] < y2) & (some[:, 3] > y1)
            places = np.divmod(np.flatnonzero(touch), right - left)  # Far quicker than nonzero().
            touching.append(np.add(places, [[start], [left]]))
    rows, columns = np.concatenate(touching, axis=1)
    alike = (truth.classes[columns] == classes[rows]) | (truth.classes[columns] == EVERY_CLASS)
    rows, columns = rows[alike], columns[alike]

    a, b = boxes[rows], truth.boxes[columns]
    shared = _areas(np.hstack([np.maximum(a[:, :2], b[:, :2]), np.minimum(a[:, 2:], b[:, 2:])]))
    union = np.where(truth.crowd[columns], _areas(a), _areas(a) + _areas(b) - shared)
    overlaps = np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)
    enough = overlaps >= IOU_THRESHOLDS[0]
    return _Pairs(rows[enough], columns[enough], overlaps[enough])


def _match_greedily(
    pairs: _Pairs, contests: Integers, required: Flags, crowd: Flags
) -> tuple[Flags, Flags, Integers]:
    """Which detections match any box and which a required one, both (D, S, T); and `found`.

    Only detections of one image and class (a contest) compete for boxes. So in each round, the
    next detection of every contest takes its turn at once.
    """
    shape = len(SIZE_BANDS), len(IOU_THRESHOLDS)
    matched = np.zeros((len(contests), *shape), bool)
    hits = np.zeros_like(matched)
    found = np.full(len(contests), -1)
    free = np.ones((len(required), *shape), bool)

    players, player_of_pair = np.unique(pairs.detections, return_inverse=True)
    turns = _position_in_run(contests[players])[player_of_pair]
    # A detection prefers a required box, then the larger overlap, then the later box.
    order = np.lexsort([pairs.boxes, pairs.overlaps, pairs.detections, turns])
    _, round_starts = np.unique(turns[order], return_index=True)
    for playing in np.split(order, round_starts)[1:]:
        detections, boxes, overlaps = _Pairs._make(column[playing] for column in pairs)
        count = len(playing)
        preference = np.arange(1, count + 1)[:, None] + count * required[boxes]
        available = free[boxes] & (overlaps[:, None, None] >= IOU_THRESHOLDS)
        bids = preference.astype(np.int32)[..., None] * available
        rows, starts, owner = np.unique(detections, return_index=True, return_inverse=True)
        best = np.maximum.reduceat(bids, starts)
        matched[rows], hits[rows] = best > 0, best > count
        won = available & (bids == best[owner])
        # A box is bid for once a round, unless it is a crowd, which stays free.
        free[boxes] &= ~won | crowd[boxes, None, None]
        loosest = won[:, 0, 0] & required[boxes, 0]
        found[detections[loosest]] = boxes[loosest]
    return matched, hits, found
