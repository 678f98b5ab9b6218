"""What a model gets wrong at one score threshold and IoU 0.5."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dfpn_core.data.records import Flags, Floats, Integers, Record
from dfpn_core.detections import Detections
from dfpn_core.evaluation.matching import Matches
from dfpn_core.evaluation.protocols import aerial_truth, match_under


class ImageMistakes(NamedTuple):
    record: Record
    hits: Floats  # Boxes.
    misses: Floats
    false_alarms: Floats


def confusion(
    records: Sequence[Record], found: Sequence[Detections], classes: tuple[str, ...]
) -> Integers:
    """Rows are the true classes and columns the detected; the last of each is background."""
    # Matched as one class, a detection takes the box that it lies on, whatever it calls it.
    blind_records = [
        replace(
            r,
            labels=replace(
                r.labels, classes=0 * r.labels.classes, undeclared=r.labels.undeclared[:0]
            ),
        )
        for r in records
    ]
    declared = [
        d[~np.isin(d.labels, r.labels.undeclared)] for r, d in zip(records, found, strict=True)
    ]
    ranked = [image[np.argsort(-image.scores, kind="stable")] for image in declared]
    blind = [Detections(d.boxes, d.scores, 0 * d.labels, ("",)) for d in ranked]
    matches = match_under("aerial", blind_records, blind, ("",))
    kept = np.bincount(matches.images, minlength=len(records))
    called = np.concatenate(
        [image.labels[:count] for image, count in zip(ranked, kept, strict=True)]
    )

    truths = [aerial_truth(record.labels) for record in records]
    true = np.concatenate([truth.classes for truth in truths])
    missed = np.concatenate([truth.counted for truth in truths]) & ~_is_found(matches, len(true))
    table, hit = np.zeros((len(classes) + 1,) * 2, np.int64), matches.found >= 0
    np.add.at(table, (true[matches.found[hit]], called[hit]), 1)
    np.add.at(table[:, -1], true[missed], 1)
    np.add.at(table[-1], called[matches.false_alarms[:, 0, 0]], 1)
    return table


def worst_images(
    records: Sequence[Record], found: Sequence[Detections], classes: tuple[str, ...], count: int
) -> list[ImageMistakes]:
    """Those with the most misses and false alarms, of those that have any."""
    matches = match_under("aerial", records, found, classes)
    truths = [aerial_truth(record.labels) for record in records]
    starts = np.cumsum([0, *(len(truth.boxes) for truth in truths)])
    is_found = _is_found(matches, starts[-1])
    hit, alarm = matches.hits[:, 0, 0], matches.false_alarms[:, 0, 0]
    wrong = matches.objects[:, :, 0].sum(axis=1) + np.bincount(
        matches.images, alarm * 1.0 - hit, len(records)
    )
    worst = []
    for image in np.argsort(-wrong, kind="stable")[: min(count, np.count_nonzero(wrong))]:
        own, truth = matches.images == image, truths[image]
        misses = truth.boxes[truth.counted & ~is_found[starts[image] : starts[image + 1]]]
        worst.append(
            ImageMistakes(
                records[image], matches.boxes[own & hit], misses, matches.boxes[own & alarm]
            )
        )
    return worst


def _is_found(matches: Matches, boxes: int) -> Flags:
    return np.isin(np.arange(boxes), matches.found)
