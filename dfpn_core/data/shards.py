"""Original image bytes, in append-only Parquet shards that dataset versions share."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from dfpn_core.data.records import StoredImage
from dfpn_core.errors import DamagedError, ServiceError
from dfpn_core.location import Location, is_about_access
from dfpn_core.storage import PARQUET_ERRORS
from dfpn_core.threads import map_ahead, shared_cache

# A row group is the unit of reading: small, so that shuffled ones still mix well.
_ROW_GROUP_BYTES = 4 * 2**20
_ROW_GROUPS_A_SHARD = 64
_FOOTERS_KEPT = 1024
_NAME = r"[0-9a-f]{32}\.parquet"
_REMEDY = "Ingest the source again, which repairs it."

_SCHEMA = pa.schema(
    [("sha256", pa.string()), ("width", pa.int32()), ("height", pa.int32()), ("bytes", pa.binary())]
)


class EncodedImage(NamedTuple):
    sha256: str
    width: int
    height: int
    bytes: bytes

    @property
    def is_sound(self) -> bool:
        return hashlib.sha256(self.bytes).hexdigest() == self.sha256


class Shards:
    def __init__(self, folder: Location, row_groups_kept: int = 16) -> None:
        self.folder = folder
        # An empty file for each shard that is known to be sound, named by its size and time.
        self._marks = folder.parent / "sound"
        self._row_group = shared_cache(self._read_row_group, row_groups_kept)
        self._footer = shared_cache(self._read_footer, _FOOTERS_KEPT)
        self._copies: dict[str, StoredImage] = {}

    def names(self) -> set[str]:
        return {shard.name for shard in self.folder.files(_NAME)}

    def unchecked(self) -> list[str]:
        """Those that were never checked, have changed since, or were found damaged by a reader."""
        verified, stamps = self._marks.stamps(), self.folder.stamps(_NAME)
        return [name for name, stamp in stamps.items() if f"{name}-{stamp}" not in verified]

    def mark_verified(self, shard: str) -> None:
        (self._marks / f"{shard}-{(self.folder / shard).stamp()}").write("")

    def mark_suspect(self, shard: str) -> None:
        for mark in self._marks.files(f"{shard}-.*"):
            mark.remove()

    def contents(self, shard: str) -> list[StoredImage]:
        with self._opened(shard) as stream:
            file = pq.ParquetFile(stream)
            columns = file.read(["sha256", "width", "height"]).to_pydict().values()
            sizes = (file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))
            places = ((group, row) for group, size in enumerate(sizes) for row in range(size))
            return [
                StoredImage(sha256, width, height, shard, *place)
                for sha256, width, height, place in zip(*columns, places, strict=True)
            ]

    def catalogue(self, without: str = "") -> dict[str, StoredImage]:
        """Every stored image, by its hash."""

        def readable(shard: str) -> list[StoredImage]:
            with suppress(DamagedError):
                return self.contents(shard)
            return []

        found: dict[str, StoredImage] = {}
        for image in chain.from_iterable(map_ahead(readable, sorted(self.names() - {without}))):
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
            self.mark_verified(name)
        return stored

    def read(self, image: StoredImage) -> bytes:
        """From its place; or, since a repair moves images, from any other shard that has it."""
        try:
            return self._read_at(self._copies.get(image.sha256, image))
        except DamagedError:
            self._copies = self.catalogue(without=image.shard)
            if image.sha256 not in self._copies:
                raise
        return self._read_at(self._copies[image.sha256])

    def _read_at(self, image: StoredImage) -> bytes:
        rows = self._row_group(image.shard, image.row_group)
        encoded: bytes = (image.row < len(rows) and rows[image.row].as_py()) or b""
        if not EncodedImage(*image[:3], encoded).is_sound:
            raise self._damaged(image.shard)
        return encoded

    def _read_footer(self, shard: str) -> pq.FileMetaData:
        with self._opened(shard) as stream:
            return pq.read_metadata(stream)

    def _read_row_group(self, shard: str, group: int) -> pa.ChunkedArray:
        footer = self._footer(shard)
        with self._opened(shard) as stream:
            file = pq.ParquetFile(stream, metadata=footer)
            return file.read_row_group(group, ["bytes"], use_threads=False).column(0)

    @contextmanager
    def _opened(self, shard: str) -> Iterator[pa.NativeFile]:
        with suppress(FileNotFoundError), (self.folder / shard).reading() as stream:
            try:
                yield stream
                return
            except PARQUET_ERRORS as error:
                if is_about_access(error):
                    raise
        raise self._damaged(shard)

    def _damaged(self, shard: str) -> DamagedError:
        with suppress(OSError, ServiceError):  # This reader may not be allowed to write.
            self.mark_suspect(shard)
        return DamagedError(self.folder / shard, _REMEDY)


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
