"""Figures that describe a dataset's labels."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import BaseModel

from dfpn_core.data.records import Floats, Record

_SIZE_EDGES_PX = (0, 8, 16, 32, 64, 128, 256)
_COUNT_EDGES = (0, 1, 10, 30, 100, 300, 1000)


class ClassStatistics(BaseModel):
    objects: int
    images: int
    median_size_px: float | None  # A size is the root of a box's area.
    sizes: dict[str, int]


class Statistics(BaseModel):
    images: int
    objects: int
    ignored: int
    objects_an_image: dict[str, float]  # Mean, median and most.
    images_by_objects: dict[str, int]
    sizes: dict[str, int]
    classes: dict[str, ClassStatistics]
    si: dict[str, float | None]


def describe(records: Sequence[Record], classes: Sequence[str]) -> Statistics:
    counts = np.array([len(record.labels.boxes) for record in records])
    images = np.repeat(np.arange(len(records)), counts)
    labels = np.concatenate([record.labels.classes for record in records])
    boxes = np.concatenate([record.labels.boxes for record in records])
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    by_class, imbalance = {}, {}
    for label, name in enumerate(classes):
        own = labels == label
        sizes = np.sqrt(areas[own])
        by_class[name] = ClassStatistics(
            objects=len(sizes),
            images=len(np.unique(images[own])),
            median_size_px=np.median(sizes) if len(sizes) else None,
            sizes=_histogram(sizes, _SIZE_EDGES_PX),
        )
        imbalance[name] = _scale_imbalance(areas[own], images[own])
    return Statistics(
        images=len(records),
        objects=len(boxes),
        ignored=sum(len(record.labels.ignored) for record in records),
        objects_an_image={"mean": counts.mean(), "median": np.median(counts), "most": counts.max()},
        images_by_objects=_histogram(counts, _COUNT_EDGES),
        sizes=_histogram(np.sqrt(areas), _SIZE_EDGES_PX),
        classes=by_class,
        si=imbalance,
    )


def _scale_imbalance(areas: Floats, images: Floats) -> float | None:
    """The mean ratio of an area to the next smaller in its image; an image's smallest counts 1."""
    if not len(areas):
        return None
    order = np.lexsort([areas, images])
    ratios = np.where(np.diff(images[order]) == 0, areas[order][1:] / areas[order][:-1], 1)
    return float((1 + ratios.sum()) / len(areas))


def _histogram(values: Floats, edges: Sequence[int]) -> dict[str, int]:
    """A bin holds its lower edge and not its upper."""
    names = [*(f"{low}-{high}" for low, high in pairwise(edges)), f"{edges[-1]}+"]
    return dict(zip(names, np.histogram(values, [*edges, np.inf])[0].tolist(), strict=True))
