"""Original image bytes, in append-only Parquet shards that dataset versions share."""

import functools
import uuid
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dfpn_core.data.records import StoredImage
from dfpn_core.errors import UserError
from dfpn_core.location import Location
from dfpn_core.threads import map_ahead

# A row group is the unit of reading: small, so that shuffled ones still mix well.
_ROW_GROUP_BYTES = 4 * 2**20
_ROW_GROUPS_A_SHARD = 64
_FOOTERS_KEPT = 1024

_SCHEMA = pa.schema(
    [("sha256", pa.string()), ("width", pa.int32()), ("height", pa.int32()), ("bytes", pa.binary())]
)


class EncodedImage(NamedTuple):
    sha256: str
    width: int
    height: int
    bytes: bytes


class Shards:
    def __init__(self, folder: Location, row_groups_kept: int = 16) -> None:
        self.folder = folder
        self._row_group = functools.lru_cache(row_groups_kept)(self._read_row_group)
        self._footer = functools.lru_cache(_FOOTERS_KEPT)(self._read_footer)

    def names(self) -> set[str]:
        return {shard.name for shard in self.folder.files()}

    def catalogue(self) -> dict[str, StoredImage]:
        """Every stored image, by its hash."""
        found: dict[str, StoredImage] = {}
        for image in chain.from_iterable(map_ahead(self._contents, sorted(self.names()))):
            found.setdefault(image.sha256, image)
        return found

    def append(self, images: Iterable[EncodedImage]) -> list[StoredImage]:
        groups, stored = _row_groups(images), []
        for first in groups:
            name = f"{uuid.uuid4().hex}.parquet"
            with (
                (self.folder / name).writing() as draft,
                pq.ParquetWriter(
                    draft, _SCHEMA, compression="none", use_dictionary=False, write_statistics=False
                ) as writer,
            ):
                some = chain([first], islice(groups, _ROW_GROUPS_A_SHARD - 1))
                for number, group in enumerate(some):
                    rows = [image._asdict() for image in group]
                    writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))
                    stored += [
                        StoredImage(*image[:3], name, number, row)
                        for row, image in enumerate(group)
                    ]
        return stored

    def read(self, image: StoredImage) -> bytes:
        try:
            encoded: bytes = self._row_group(image.shard, image.row_group)[image.row].as_py()
        except FileNotFoundError as error:
            raise UserError(
                f"{self.folder / image.shard} is missing. Ingest the source again."
            ) from error
        return encoded

    def _contents(self, shard: str) -> list[StoredImage]:
        with (self.folder / shard).reading() as stream:
            file = pq.ParquetFile(stream)
            columns = file.read(["sha256", "width", "height"]).to_pydict().values()
        sizes = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
        places = ((group, row) for group, size in enumerate(sizes) for row in range(size))
        return [
            StoredImage(sha256, width, height, shard, *place)
            for sha256, width, height, place in zip(*columns, places, strict=True)
        ]

    def _read_footer(self, shard: str) -> pq.FileMetaData:
        with (self.folder / shard).reading() as stream:
            return pq.read_metadata(stream)

    def _read_row_group(self, shard: str, group: int) -> pa.ChunkedArray:
        with (self.folder / shard).reading() as stream:
            file = pq.ParquetFile(stream, metadata=self._footer(shard))
            return file.read_row_group(group, ["bytes"], use_threads=False).column(0)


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
