"""A dataset version: one Parquet index of labels that points into the shared shards."""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dfpn_core.data.columns import arrays_of, list_column
from dfpn_core.data.migration import with_judges
from dfpn_core.data.records import Integers, Labels, Record, Split, StoredImage
from dfpn_core.data.shards import Shards
from dfpn_core.errors import UserError, require_format
from dfpn_core.location import Location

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

    @classmethod
    def open(cls, location: Location) -> "Dataset":
        try:
            with location.reading() as stream:
                file = pq.ParquetFile(stream)
                header = json.loads((file.schema_arrow.metadata or {})[b"dfpn"])
                require_format(f"The dataset {location}", header["format"], FORMAT_VERSION)
                batches = file.iter_batches(_ROWS_AT_ONCE)
                # Earlier formats name no source.
                sources = header.get("sources", [header["version"]])
                records = tuple(r for batch in batches for r in _records(batch, sources))
        except (OSError, KeyError, pa.ArrowException) as error:
            raise UserError(f"{location} is not a dataset. `dfpn ingest` makes one.") from error
        if header["format"] < 3:
            records = with_judges(records)
        classes = tuple(header["classes"])
        class_ids = tuple(header.get("class_ids", range(1, len(classes) + 1)))
        shards = shards_of(location.parent.parent)
        return cls(location, header["version"], classes, class_ids, records, shards)

    @classmethod
    def create(
        cls,
        store: Location,
        classes: Sequence[str],
        class_ids: Sequence[int],
        records: Sequence[Record],
    ) -> "Dataset":
        """Name `records` by their content and write their index. Their images must be stored."""
        records = sorted(records, key=lambda r: (r.split, r.name, r.image.sha256, r.group))
        header: dict[str, Any] = {"classes": list(classes), "class_ids": list(class_ids)}
        sources = _numbered_sources(records)
        version = _version(header, records, sources)
        location, shards = index_of(store, version), shards_of(store)
        if not is_whole(location, list(sources)):
            header |= {"format": FORMAT_VERSION, "version": version, "sources": list(sources)}
            schema = _SCHEMA.with_metadata({"dfpn": json.dumps(header)})
            with location.writing() as draft, pq.ParquetWriter(draft, schema) as writer:
                for start in range(0, len(records), _ROWS_AT_ONCE):
                    some = records[start : start + _ROWS_AT_ONCE]
                    writer.write_table(_table(some, sources, schema))
        return cls(location, version, tuple(classes), tuple(class_ids), tuple(records), shards)

    def split(self, split: Split) -> list[Record]:
        return [record for record in self.records if record.split == split]

    @property
    def sources(self) -> list[str]:
        return list(_numbered_sources(self.records))

    def copied_to(self, store: Location) -> "Dataset":
        if self.location.parent.parent == store:
            return self
        shards = shards_of(store)
        for name in {record.image.shard for record in self.records} - shards.names():
            with tempfile.TemporaryDirectory() as scratch:
                (shards.folder / name).copy_from((self.shards.folder / name).fetched(Path(scratch)))
        return self.create(store, self.classes, self.class_ids, self.records)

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


def is_whole(index: Location, sources: Sequence[str]) -> bool:
    """Whether the index exists with these names, and so does every shard that it points into."""
    if not index.is_file():
        return False
    with index.reading() as stream:
        file = pq.ParquetFile(stream)
        names = json.loads(file.schema_arrow.metadata[b"dfpn"]).get("sources")
        needed = file.read(["shard"])["shard"].unique().to_pylist()
    return names == list(sources) and shards_of(index.parent.parent).names() >= set(needed)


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
