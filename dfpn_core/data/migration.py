"""Opening datasets of formats 1 and 2, which left it to a rule which images judge."""

from collections.abc import Sequence
from dataclasses import replace

from dfpn_core.data.records import Record
from dfpn_core.hashing import hash_fraction

_SMALLEST_HALF = 0.3


def with_judges(records: Sequence[Record]) -> tuple[Record, ...]:
    """The test split if it has an object, or else a hashed half of val."""
    if any(record.split == "test" and len(record.labels.boxes) for record in records):
        return tuple(replace(record, judges=record.split == "test") for record in records)
    val = [record for record in records if record.split == "val"]
    judges = [hash_fraction("judge", record.group) < 0.5 for record in val]
    if min(sum(judges), len(val) - sum(judges)) < _SMALLEST_HALF * len(val):
        judges = [hash_fraction("judge", record.stem) < 0.5 for record in val]
    if len(set(judges)) == 1:
        judges = [bool(number % 2) for number in range(len(val))]
    flags = iter(judges)
    return tuple(replace(r, judges=next(flags)) if r.split == "val" else r for r in records)
