"""Original image bytes, in append-only Parquet shards that dataset versions share."""

import functools
import uuid
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dfpn_core.data.records import StoredImage
from dfpn_core.errors import UserError
from dfpn_core.files import atomically

# A row group is the unit of reading: small, so that shuffled ones still mix well.
_ROW_GROUP_BYTES = 4 * 2**20
_ROW_GROUPS_A_SHARD = 64
_ROW_GROUPS_KEPT = 64

_SCHEMA = pa.schema(
    [("sha256", pa.string()), ("width", pa.int32()), ("height", pa.int32()), ("bytes", pa.binary())]
)


class EncodedImage(NamedTuple):
    sha256: str
    width: int
    height: int
    bytes: bytes


class Shards:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._row_group = functools.lru_cache(_ROW_GROUPS_KEPT)(self._read_row_group)

    def catalogue(self) -> dict[str, StoredImage]:
        """Every stored image, by its hash."""
        found: dict[str, StoredImage] = {}
        for path in sorted(self._folder.glob("[!.]*.parquet")):
            with pq.ParquetFile(path) as shard:
                for group in range(shard.num_row_groups):
                    table = shard.read_row_group(group, ["sha256", "width", "height"])
                    for row, image in enumerate(table.to_pylist()):
                        stored = StoredImage(**image, shard=path.name, row_group=group, row=row)
                        found.setdefault(stored.sha256, stored)
        return found

    def append(self, images: Iterable[EncodedImage]) -> None:
        groups = _row_groups(images)
        for first in groups:
            with (
                atomically(self._folder / f"{uuid.uuid4().hex}.parquet") as draft,
                pq.ParquetWriter(
                    draft, _SCHEMA, compression="none", use_dictionary=False, write_statistics=False
                ) as writer,
            ):
                for group in chain([first], islice(groups, _ROW_GROUPS_A_SHARD - 1)):
                    rows = [image._asdict() for image in group]
                    writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))

    def read(self, image: StoredImage) -> bytes:
        encoded: bytes = self._row_group(image.shard, image.row_group)[image.row].as_py()
        return encoded

    def _read_row_group(self, shard: str, group: int) -> pa.ChunkedArray:
        try:
            with pq.ParquetFile(self._folder / shard) as file:
                return file.read_row_group(group, ["bytes"], use_threads=False).column(0)
        except FileNotFoundError as error:
            raise UserError(
                f"{self._folder / shard} is missing. Ingest the source again."
            ) from error


def _row_groups(images: Iterable[EncodedImage]) -> Iterator[list[EncodedImage]]:
    group: list[EncodedImage] = []
    size = 0
    for image in images:
        group.append(image)
        size += len(image.bytes)
        if size >= _ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
