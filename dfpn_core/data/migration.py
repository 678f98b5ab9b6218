"""Opening datasets of formats 1 and 2, which left it to a rule which images judge."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from dfpn_core.data.records import Record
from dfpn_core.hashing import content_name, hash_fraction

_SMALLEST_HALF = 0.3


def earlier_version(header: dict[str, Any], records: Sequence[Record]) -> str:
    """The hash that named these rows then."""
    columns = "boxes", "classes", "difficult", "crowd", "ignored"
    if header["format"] == 1:
        rows = (
            {"name": r.name, "split": r.split, "group": r.group, "sha256": r.image.sha256}
            | {column: getattr(r.labels, column).tolist() for column in columns}
            for r in records
        )
        return content_name(chain([header["classes"]], rows))
    digest = hashlib.sha256(json.dumps({k: header[k] for k in ("classes", "class_ids")}).encode())
    for r in records:
        arrays = [getattr(r.labels, column) for column in (*columns, "undeclared")]
        row = r.name, r.split, r.group, r.source_id, r.image.sha256, *map(len, arrays)
        digest.update(json.dumps(row).encode() + b"".join(array.tobytes() for array in arrays))
    return digest.hexdigest()[:16]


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
