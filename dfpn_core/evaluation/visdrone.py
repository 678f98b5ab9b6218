"""What the `visdrone` protocol sees, following the official MATLAB toolkit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dfpn_core.data.records import Flags, Floats, Record
from dfpn_core.detections import Detections
from dfpn_core.evaluation.matching import Matches, Truth, match

MOST_DETECTIONS = 500


def match_visdrone(
    records: Sequence[Record], detections: Sequence[Detections], class_count: int
) -> Matches:
    found = list(map(_best_unmasked, records, detections))
    matches = match(list(map(_truth, records)), found, class_count, MOST_DETECTIONS)
    # The limits count all of an image's classes together. The table lists them class by class.
    ranks = np.concatenate([np.argsort(image.labels, kind="stable") for image in found])
    return replace(matches, ranks=ranks)


def _truth(record: Record) -> Truth:
    labels = record.labels
    kept = ~_is_masked(labels.boxes, record)
    absorbing = (labels.difficult | labels.crowd)[kept]
    # A box that absorbs detections still has to be found, though it never can be.
    counted = np.ones_like(absorbing)
    return Truth(labels.boxes[kept], labels.classes[kept], absorbing, absorbing, counted)


def _best_unmasked(record: Record, found: Detections) -> Detections:
    order = np.argsort(-found.scores, kind="stable")
    return found[order[~_is_masked(found.boxes[order], record)][:MOST_DETECTIONS]]


def _is_masked(boxes: Floats, record: Record) -> Flags:
    """Whether ignored regions cover half of a box, with the toolkit's rounding and offsets."""
    if not len(record.labels.ignored):
        return np.zeros(len(boxes), bool)
    image = np.array([record.image.width, record.image.height])
    corner, size = _whole_pixels(record.labels.ignored)
    regions = corner - 1, np.minimum(corner + size, image)
    corner, size = _whole_pixels(boxes)
    corner = np.minimum(corner, image)

    # The regions' edges cut the image into cells that are each masked or not.
    lengths, members = [], []
    for axis in 0, 1:
        first, last = (bound[:, axis, None] for bound in regions)
        edges = np.unique([first, last])
        members.append((first <= edges[:-1]) & (edges[1:] <= last))
        start = corner[:, axis, None]
        lengths.append(np.diff(edges.clip(start, start + size[:, axis, None]), axis=1))
    masked_cells = members[0].T @ members[1]
    covered = (lengths[0] @ masked_cells * lengths[1]).sum(axis=1)
    half_covered: Flags = 2 * covered >= size.prod(axis=1)
    return half_covered


def _whole_pixels(boxes: Floats) -> tuple[Floats, Floats]:
    """Corners and sizes, with halves rounded up, and at least 1."""
    # The small extra undoes the error of having stored x + w in place of w.
    corner, size = boxes[:, :2], boxes[:, 2:] - boxes[:, :2] + 1e-9
    return np.floor(corner + 0.5).clip(min=1), np.floor(size + 0.5).clip(min=1)
