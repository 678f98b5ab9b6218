"""A dataset version: one Parquet index of labels that points into the shared shards."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from dfpn_core.data.records import Labels, Record, Split, StoredImage
from dfpn_core.data.shards import Shards
from dfpn_core.errors import UserError, require_format
from dfpn_core.files import atomically
from dfpn_core.hashing import content_name

FORMAT_VERSION = 1

_BOXES = pa.list_(pa.list_(pa.float64(), 4))
_SCHEMA = pa.schema(
    {
        "name": pa.string(),
        "split": pa.string(),
        "group": pa.string(),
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
    }
)
_LABEL_COLUMNS = [field.name for field in fields(Labels)]
_ROWS_WRITTEN_AT_ONCE = 4096


def index_path(store: Path, version: str) -> Path:
    return store / "versions" / f"{version}.parquet"


def shards_of(store: Path) -> Shards:
    return Shards(store / "shards")


@dataclass(frozen=True)
class Dataset:
    path: Path
    version: str
    classes: tuple[str, ...]
    records: tuple[Record, ...]
    shards: Shards

    @classmethod
    def open(cls, path: Path) -> "Dataset":
        try:
            with pq.ParquetFile(path) as file:
                header = json.loads((file.schema_arrow.metadata or {})[b"dfpn"])
                table = file.read()
        except (OSError, KeyError, pa.ArrowException) as error:
            raise UserError(f"{path} is not a dataset. `dfpn ingest` makes one.") from error
        require_format(f"The dataset {path}", header["format"], FORMAT_VERSION)
        path = path.resolve()
        records = tuple(_records(table))
        shards = shards_of(path.parent.parent)
        return cls(path, header["version"], tuple(header["classes"]), records, shards)

    @classmethod
    def create(cls, store: Path, classes: Sequence[str], records: Sequence[Record]) -> "Dataset":
        """Name `records` by their content and write their index. Their images must be stored."""
        records = sorted(records, key=lambda r: (r.split, r.name, r.image.sha256))
        version = content_name(chain([list(classes)], map(_content, records)))
        path = index_path(store, version).resolve()
        places = [record.image for record in records]
        # The places differ if lost shards had to be written again.
        if not path.exists() or [record.image for record in cls.open(path).records] != places:
            header = {"format": FORMAT_VERSION, "version": version, "classes": list(classes)}
            schema = _SCHEMA.with_metadata({"dfpn": json.dumps(header)})
            with atomically(path) as draft, pq.ParquetWriter(draft, schema) as writer:
                for start in range(0, len(records), _ROWS_WRITTEN_AT_ONCE):
                    some = records[start : start + _ROWS_WRITTEN_AT_ONCE]
                    rows = [_content(record) | record.image._asdict() for record in some]
                    writer.write_table(pa.Table.from_pylist(rows, schema))
        return cls.open(path)

    def split(self, split: Split) -> list[Record]:
        return [record for record in self.records if record.split == split]


def _content(record: Record) -> dict[str, Any]:
    """The part of a row that identifies it: everything but where its bytes lie."""
    return {
        "name": record.name,
        "split": record.split,
        "group": record.group,
        "sha256": record.image.sha256,
        **{column: getattr(record.labels, column).tolist() for column in _LABEL_COLUMNS},
    }


def _records(table: pa.Table) -> Iterator[Record]:
    def rows(*columns: str) -> Iterator[tuple[Any, ...]]:
        return zip(*(table[column].to_pylist() for column in columns), strict=True)

    images = map(StoredImage._make, rows(*StoredImage._fields))
    labels = map(Labels, *(_per_row(table[column]) for column in _LABEL_COLUMNS))
    for row, image, label in zip(rows("name", "split", "group"), images, labels, strict=True):
        name, split, group = row
        yield Record(name, split, group, image, label)


def _per_row(column: pa.ChunkedArray) -> list[NDArray[Any]]:
    """A list column as one array a row, all of them views of one buffer."""
    lists = column.combine_chunks()
    values = lists.flatten()
    if pa.types.is_fixed_size_list(values.type):
        flat = values.flatten().to_numpy().reshape(-1, 4)
    else:
        flat = values.to_numpy(zero_copy_only=False)
    return np.split(flat, lists.offsets.to_numpy()[1:-1])
