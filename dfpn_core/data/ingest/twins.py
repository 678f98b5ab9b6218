"""Images with the same bytes count once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dfpn_core.data.records import SPLITS, Labels, Record


class Arrival(NamedTuple):
    record: Record
    is_placed: bool  # It comes from an ingested version, and keeps its split and role.
    skip: Callable[[str], None]  # Tells its source why it was left out.


def without_twins(arrivals: Sequence[Arrival]) -> list[Arrival]:
    """Of each, the one in the latest split stays, and among those the one with most labels."""

    def rank(arrival: Arrival) -> tuple[int, int]:
        return -SPLITS.index(arrival.record.split), -len(arrival.record.labels.boxes)

    kept: dict[str, Arrival] = {}
    for arrival in sorted(arrivals, key=rank):
        record = arrival.record
        if (twin := kept.setdefault(record.image.sha256, arrival)) is arrival:
            continue
        first = twin.record
        arrival.skip(f"left out of {record.split}: {first.split} has the same image, {first.name}")
        if len(first.labels.undeclared):
            whole = replace(first, labels=_completed(first.labels, record.labels))
            kept[record.image.sha256] = twin._replace(record=whole)
    return list(kept.values())


def _completed(labels: Labels, other: Labels) -> Labels:
    """With the classes that only the other's source labels."""
    taken = np.isin(other.classes, labels.undeclared)
    columns = {
        name: np.concatenate([getattr(labels, name), getattr(other, name)[taken]])
        for name in ("boxes", "classes", "difficult", "crowd")
    }
    return replace(
        labels, **columns, undeclared=np.intersect1d(labels.undeclared, other.undeclared)
    )
