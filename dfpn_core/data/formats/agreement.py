"""Whether labels in two formats say the same, as when a tool has exported or converted them."""

import numpy as np

from dfpn_core.data.formats.source import (
    CLASS,
    CROWD,
    DIFFICULT,
    NO_ROWS,
    REGION,
    Annotation,
    Source,
)
from dfpn_core.data.listing import File

_ROUNDING_PX, _ROUNDING_SHARE = 1.5, 0.005


def fullness(source: Source) -> tuple[int, int, int]:
    """Its images with boxes; then what a conversion drops: splits, and regions and flags."""
    rows = np.concatenate([NO_ROWS, *(one.rows for one in source.annotations)])
    return (
        sum(len(one.rows) > 0 for one in source.annotations),
        sum(one.split is not None for one in source.annotations),
        int((rows[:, CLASS] == REGION).sum() + rows[:, [DIFFICULT, CROWD]].sum()),
    )


def disagreement(full: Source, other: Source) -> File | None:
    """An image that `other` labels, and `full` does not or labels differently."""
    described = {one.image: one for one in full.annotations if one.file}
    for annotation in (one for one in other.annotations if one.file):
        twin = described.get(annotation.image)
        if not (_agree(full, twin, other, annotation) if twin else not len(annotation.rows)):
            return annotation.image
    return None


def _agree(one: Source, its: Annotation, other: Source, others: Annotation) -> bool:
    if its.split and others.split and its.split != others.split:
        return False
    size = its.stated_size or others.stated_size
    in_pixels = size or not (one.in_fractions or other.in_fractions)
    boxes, names = [], []
    for source, annotation in (one, its), (other, others):
        rows = annotation.rows[annotation.rows[:, CLASS] != REGION]
        corners = rows[:, :4] * (np.tile(size, 2) if size and source.in_fractions else 1)
        # Without the image's size, pixels and fractions can be compared only in proportion.
        boxes.append(
            corners if in_pixels else corners / np.tile(corners[:, 2:].max(0, initial=1e-9), 2)
        )
        names.append(np.array(source.classes)[rows[:, CLASS].astype(int)])
    if len(boxes[0]) != len(boxes[1]):
        return False
    slack = _ROUNDING_PX if in_pixels else _ROUNDING_SHARE
    same = np.abs(boxes[0][:, None] - boxes[1]).max(axis=2, initial=0) <= slack
    if one.names_classes and other.names_classes:
        same &= names[0][:, None] == names[1]
    return bool(same.any(axis=0).all() and same.any(axis=1).all())
