"""From an annotation to labels, leaving out what cannot be learnt from."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dfpn_core.data.formats.source import (
    CLASS,
    CROWD,
    DIFFICULT,
    POSITION,
    REGION,
    Annotation,
    Skipped,
    Source,
)
from dfpn_core.data.records import Flags, Floats, Integers, Labels, StoredImage
from dfpn_core.errors import UserError

MOST_BOXES = 50_000
_IMAGES_AT_ONCE = 4096
_FLAWS = (
    "a coordinate is missing or not a number",
    "the box has no area",
    "the box lies outside the image",
)


def require_sound(bad: Sequence[Skipped], total: int, what: str, origin: str) -> None:
    """Stop if so much is unusable that the source is probably misread."""
    if bad and (len(bad) == total or len(bad) > max(5, total / 4)):
        raise UserError(
            f"{len(bad)} of the {total} {what} in {origin} are unusable, so it is probably not "
            f"what it looks like. For example, {bad[0].file}: {bad[0].reason}."
        )


def require_few_boxes(annotations: Sequence[Annotation]) -> None:
    for annotation in annotations:
        if len(annotation.rows) > MOST_BOXES:
            raise UserError(
                f"{annotation.file} gives {annotation.image.name} {len(annotation.rows)} boxes. "
                f"The limit is {MOST_BOXES} an image; cut it into tiles."
            )


def require_pixels(source: Source) -> None:
    for one in () if source.in_fractions else source.annotations:
        if len(one.rows) and 0 < one.rows[0, 2] <= 1.5:  # Most are ruled out at once.
            corners = one.rows[:, :4]
            if corners.min() > -0.5 and corners.max() <= 1.5 and (corners % 1).any():
                raise UserError(
                    f"{one.file} gives {one.image.name} only boxes within its first pixel, so they "
                    f"are fractions of its sides. {source.format} takes pixels: multiply them by "
                    "the image's width and height."
                )


def size_flaw(annotation: Annotation, stored: StoredImage) -> str | None:
    if annotation.stated_size is None or annotation.stated_size == (stored.width, stored.height):
        return None
    width, height = annotation.stated_size
    return (
        f"labelled at {width:g}x{height:g}, but the image shows as {stored.width}x{stored.height}: "
        "it was resized, or its EXIF rotation was ignored when labelling"
    )


def checked_labels(
    annotations: Sequence[Annotation],
    images: Sequence[StoredImage],
    source: Source,
    mapping: Integers,
    undeclared: Sequence[Integers],
) -> Iterator[Labels]:
    """`mapping` gives the dataset's class for each of the source's. Bad boxes join its skipped."""
    for first in range(0, len(annotations), _IMAGES_AT_ONCE):
        some = slice(first, first + _IMAGES_AT_ONCE)
        checked = _check(annotations[some], images[some], source, mapping)
        for columns, unknown in zip(checked, undeclared[some], strict=True):
            yield Labels(*columns, unknown)


def _check(
    annotations: Sequence[Annotation],
    images: Sequence[StoredImage],
    source: Source,
    mapping: Integers,
) -> Iterator[tuple[Floats, Integers, Flags, Flags, Floats]]:
    rows = np.concatenate([annotation.rows for annotation in annotations])
    owners = np.repeat(np.arange(len(annotations)), [len(a.rows) for a in annotations])
    sizes = np.array([(image.width, image.height) * 2 for image in images])[owners]
    boxes = (rows[:, :4] * sizes).round(4) if source.in_fractions else rows[:, :4]
    # A box that was drawn from its far corner is that box.
    boxes = np.hstack([end(boxes[:, :2], boxes[:, 2:]) for end in (np.minimum, np.maximum)])
    x1, y1, x2, y2 = boxes.T
    # Pixels that were taken for fractions can still start inside the image.
    outside = (x2 <= 0) | (y2 <= 0) | (x1 >= sizes[:, 0]) | (y1 >= sizes[:, 1])
    if source.in_fractions:
        outside |= (x2 > 2 * sizes[:, 0]) | (y2 > 2 * sizes[:, 1])
    flaws = np.stack([~np.isfinite(x1 + y1 + x2 + y2), (x2 <= x1) | (y2 <= y1), outside])
    usable = ~flaws.any(axis=0)
    for row in np.flatnonzero(~usable):
        annotation = annotations[owners[row]]
        file = (rows[row, CLASS] == REGION and annotation.regions_file) or annotation.file
        flaw = _FLAWS[flaws[:, row].argmax()]
        source.reject_box(file or annotation.image, rows[row, POSITION], flaw)

    def by_image(values: NDArray[Any], kept: Flags) -> list[NDArray[Any]]:
        values, starts = values[kept], np.searchsorted(owners[kept], range(len(annotations) + 1))
        return [values[start:end] for start, end in pairwise(starts.tolist())]

    classes = mapping[rows[:, CLASS].astype(int)]
    objects = usable & (classes != REGION)
    return zip(
        by_image(boxes, objects),
        by_image(classes, objects),
        by_image(rows[:, DIFFICULT] > 0, objects),
        by_image(rows[:, CROWD] > 0, objects),
        by_image(boxes, usable & ~objects),
        strict=True,
    )
