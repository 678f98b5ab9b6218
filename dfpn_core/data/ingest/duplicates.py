"""Images with the same bytes count once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from dfpn_core.data.records import SPLITS, Labels, Record


class Arrival(NamedTuple):
    record: Record
    is_placed: bool  # It comes from an ingested version, and keeps its split and role.
    skip: Callable[[str], None]  # Tells its source why it was left out.
    is_model_labelled: bool = False  # And nobody has changed those labels.


def without_duplicates(arrivals: Sequence[Arrival]) -> list[Arrival]:
    """Of each, the one in the latest split stays, with the fullest labels."""
    twins = defaultdict(list)
    for arrival in arrivals:
        twins[arrival.record.image.sha256].append(arrival)
    return [own[0] if len(own) == 1 else _merged(own) for own in twins.values()]


def _merged(twins: Sequence[Arrival]) -> Arrival:
    kept = max(twins, key=lambda twin: SPLITS.index(twin.record.split))
    for twin in twins:
        if twin is not kept:
            other = f"{kept.record.split} has the same image, {kept.record.name}"
            twin.skip(f"left out of {twin.record.split}: {other}")
    labels = sorted(
        (twin.record.labels for twin in (kept, *twins)), key=lambda own: -len(own.boxes)
    )
    return kept._replace(record=replace(kept.record, labels=reduce(_completed, labels)))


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
