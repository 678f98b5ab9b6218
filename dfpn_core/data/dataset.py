"""A dataset version: one Parquet index of labels that points into the shared shards."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from dfpn_core.data.columns import arrays_of, list_column
from dfpn_core.data.migration import earlier_version, with_judges
from dfpn_core.data.records import Integers, Labels, Record, Split, StoredImage
from dfpn_core.data.shards import EncodedImage, Shards
from dfpn_core.errors import DamagedError, require_format
from dfpn_core.location import Location
from dfpn_core.storage import reading_parquet, writing_parquet

FORMAT_VERSION = 3

_BOXES = pa.list_(pa.list_(pa.float64(), 4))
_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "split": pa.string(),
        "group": pa.string(),
        "source": pa.int32(),
        "judges": pa.bool_(),
        "source_id": pa.string(),
        "sha256": pa.string(),
        "width": pa.int32(),
        "height": pa.int32(),
        "shard": pa.string(),
        "row_group": pa.int32(),
        "row": pa.int32(),
        "boxes": _BOXES,
        "classes": pa.list_(pa.int64()),
        "difficult": pa.list_(pa.bool_()),
        "crowd": pa.list_(pa.bool_()),
        "ignored": _BOXES,
        "undeclared": pa.list_(pa.int64()),
    }
)
_LABEL_COLUMNS = [field.name for field in fields(Labels)]
_ROWS_AT_ONCE = 4096
_REMEDY = "If it is a dataset's index, restore it, or ingest its sources again as they were."


def index_of(store: Location, version: str) -> Location:
    return store / "versions" / f"{version}.parquet"


def shards_of(store: Location) -> Shards:
    return Shards(store / "shards")


@dataclass(frozen=True)
class Dataset:
    location: Location
    version: str
    classes: tuple[str, ...]
    class_ids: tuple[int, ...]  # What result files call each class.
    records: tuple[Record, ...]
    shards: Shards
    ids_by_split: Mapping[Split, Sequence[int]]  # Where a split's own file has other ids.

    @classmethod
    def open(cls, location: Location) -> "Dataset":
        with reading_parquet(location, _REMEDY) as file:
            header = json.loads(file.schema_arrow.metadata[b"dfpn"])
            require_format(f"The dataset {location}", header["format"], FORMAT_VERSION)
            batches = file.iter_batches(_ROWS_AT_ONCE)
            sources = header.get("sources", [header["version"]])  # Earlier formats name none.
            records = tuple(r for batch in batches for r in _records(batch, sources))
            if header["format"] < 3:  # They have no seal.
                if earlier_version(header, records) != header["version"]:
                    raise DamagedError(location, _REMEDY)
                records = with_judges(records)
        classes = tuple(header["classes"])
        class_ids = tuple(header.get("class_ids", range(1, len(classes) + 1)))
        shards = shards_of(location.parent.parent)
        others = header.get("ids_by_split", {})
        return cls(location, header["version"], classes, class_ids, records, shards, others)

    @classmethod
    def create(
        cls,
        store: Location,
        classes: Sequence[str],
        class_ids: Sequence[int],
        records: Sequence[Record],
        ids_by_split: Mapping[Split, Sequence[int]] | None = None,
    ) -> "Dataset":
        """Name `records` by their content and write their index. Their images must be stored."""
        records = sorted(records, key=lambda r: (r.split, r.name, r.image.sha256, r.group))
        header: dict[str, Any] = {"classes": list(classes), "class_ids": list(class_ids)}
        others = {s: ids for s, ids in sorted((ids_by_split or {}).items()) if ids != [*class_ids]}
        header |= {"ids_by_split": others} if others else {}
        sources = _numbered_sources(records)
        version = _version(header, records, sources)
        location, shards = index_of(store, version), shards_of(store)
        if not is_whole(location, list(sources), shards.names()):
            header |= {"format": FORMAT_VERSION, "version": version, "sources": list(sources)}
            schema = _SCHEMA.with_metadata({"dfpn": json.dumps(header)})
            with writing_parquet(location, schema) as writer:
                for start in range(0, len(records), _ROWS_AT_ONCE):
                    some = records[start : start + _ROWS_AT_ONCE]
                    writer.write_table(_table(some, sources, schema))
        content = tuple(classes), tuple(class_ids), tuple(records)
        return cls(location, version, *content, shards, others)

    def read(self, record: Record) -> bytes:
        """Its image's original file."""
        return self.shards.read(record.image)

    def ids_in(self, split: Split) -> Sequence[int]:
        return self.ids_by_split.get(split, self.class_ids)

    def split(self, split: Split) -> list[Record]:
        return [record for record in self.records if record.split == split]

    @property
    def sources(self) -> list[str]:
        return list(_numbered_sources(self.records))

    def copied_to(self, store: Location) -> "Dataset":
        if self.location.parent.parent == store:
            return self
        shards = shards_of(store)
        there = shards.catalogue()
        absent = {record.image for record in self.records if record.image.sha256 not in there}
        in_order = sorted(absent, key=lambda image: image.place)
        added = shards.append(EncodedImage(*one[:3], self.shards.read(one)) for one in in_order)
        there |= {image.sha256: image for image in added}
        records = [replace(record, image=there[record.image.sha256]) for record in self.records]
        return self.create(store, self.classes, self.class_ids, records, self.ids_by_split)

    def relabelled(
        self, records: Iterable[Record], mapping: Integers, classes: int
    ) -> Iterator[Record]:
        """Its `records` for a list of that many `classes`, into which `mapping` takes its own.

        The boxes of a class that is mapped below 0 become ignored regions.
        """
        own, unknown = np.arange(len(self.classes)), dict[bytes, Integers]()
        for record in records:
            labels = record.labels
            if (key := labels.undeclared.tobytes()) not in unknown:
                unknown[key] = np.setdiff1d(
                    np.arange(classes), mapping[np.delete(own, labels.undeclared)]
                )
            kept = mapping[labels.classes] >= 0
            ignored = np.concatenate([labels.ignored, labels.boxes[~kept]])
            objects = labels.boxes[kept], mapping[labels.classes[kept]]
            flags = labels.difficult[kept], labels.crowd[kept]
            yield replace(record, labels=Labels(*objects, *flags, ignored, unknown[key]))


def is_whole(index: Location, sources: Sequence[str], shards: set[str]) -> bool:
    """Whether the index is sound, has these names, and points only into these shards."""
    with suppress(DamagedError), reading_parquet(index, _REMEDY) as file:
        names = json.loads(file.schema_arrow.metadata[b"dfpn"]).get("sources")
        needed = file.read(["shard"])["shard"].unique().to_pylist()
        return names == list(sources) and shards >= set(needed)
    return False


def images_of(index: Location) -> pa.Table:
    """Each row's `sha256` and `shard`."""
    with reading_parquet(index, _REMEDY) as file:
        return file.read(["sha256", "shard"])


def _numbered_sources(records: Iterable[Record]) -> dict[str, int]:
    return {name: n for n, name in enumerate(dict.fromkeys(record.source for record in records))}


def _version(header: dict[str, Any], records: Sequence[Record], sources: dict[str, int]) -> str:
    """A hash of everything but where the bytes lie and what the sources are called."""
    digest = hashlib.sha256(json.dumps(header).encode())
    for r in records:
        arrays = [getattr(r.labels, column) for column in _LABEL_COLUMNS]
        place = r.split, r.group, sources[r.source], r.judges
        row = r.name, *place, r.source_id, r.image.sha256, *map(len, arrays)
        digest.update(json.dumps(row).encode() + b"".join(array.tobytes() for array in arrays))
    return digest.hexdigest()[:16]


def _table(records: Sequence[Record], sources: dict[str, int], schema: pa.Schema) -> pa.Table:
    columns: dict[str, Any] = {
        "name": [r.name for r in records],
        "split": [r.split for r in records],
        "group": [r.group for r in records],
        "source": [sources[r.source] for r in records],
        "judges": [r.judges for r in records],
        "source_id": [None if r.source_id is None else json.dumps(r.source_id) for r in records],
    }
    columns |= zip(StoredImage._fields, zip(*(r.image for r in records), strict=True), strict=True)
    columns |= {c: list_column([getattr(r.labels, c) for r in records]) for c in _LABEL_COLUMNS}
    return pa.Table.from_pydict(columns, schema)


def _records(batch: pa.RecordBatch, sources: Sequence[str]) -> Iterator[Record]:
    # Format 1 lacks `undeclared` and `source_id`, and formats 1 and 2 `source` and `judges`.
    def values(name: str) -> Any:
        return batch[name].to_pylist() if name in batch.column_names else repeat(None)

    def arrays(name: str) -> Any:
        return arrays_of(batch[name]) if name in batch.column_names else repeat(np.empty(0, int))

    images = map(StoredImage, *map(values, StoredImage._fields))
    labels = map(Labels, *map(arrays, _LABEL_COLUMNS))
    ids = (text and json.loads(text) for text in values("source_id"))
    origins = (sources[number or 0] for number in values("source")), map(bool, values("judges"))
    return map(Record, *map(values, ("name", "split", "group")), images, labels, ids, *origins)
