"""What ingest remembers of a source, so that it reads only what has changed since."""

import json
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq

from dfpn_core.data.formats import LABEL_SUFFIXES
from dfpn_core.data.ingest.storing import LARGEST_FILE_BYTES
from dfpn_core.data.listing import File, Listing
from dfpn_core.errors import UserError, require_format
from dfpn_core.hashing import content_name
from dfpn_core.location import Location
from dfpn_core.threads import TRANSFER_THREADS, map_ahead

FORMAT_VERSION = 2
_SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "stamp": pa.string(),
        "sha256": pa.string(),
        "taken": pa.float64(),
        "content": pa.binary(),
    }
)


class SourceMemory:
    """Each image's hash and time and each remote label file's content, while its stamp holds."""

    def __init__(self, store: Location, listing: Listing) -> None:
        self._location = store / "sources" / f"{content_name([listing.origin])}.parquet"
        self.hashes: dict[File, str] = {}
        self.taken: dict[File, float] = {}
        self._contents: dict[File, bytes] = {}
        with suppress(FileNotFoundError):
            self._recall(listing)
        wanted = [
            file
            for file in listing.files
            if file.volume.is_remote
            and file.suffix in LABEL_SUFFIXES
            and file not in self._contents
        ]
        self._contents |= zip(wanted, map_ahead(self.read, wanted, TRANSFER_THREADS), strict=True)

    def read(self, file: File) -> bytes:
        if file.size > LARGEST_FILE_BYTES:
            raise UserError(f"{file} is over the limit of 1 GiB a file. Split it into several.")
        try:
            return self._contents[file] if file in self._contents else file.read()
        except OSError as error:
            raise UserError(f"Cannot read {file}: {error.strerror or error}.") from error

    def save(self) -> None:
        files = [file for file in (*self.hashes, *self._contents) if file.stamp]
        columns = (
            [file.path for file in files],
            [file.stamp for file in files],
            list(map(self.hashes.get, files)),
            list(map(self.taken.get, files)),
            list(map(self._contents.get, files)),
        )
        header = {"format": FORMAT_VERSION}
        table = pa.table(list(columns), schema=_SCHEMA.with_metadata({"dfpn": json.dumps(header)}))
        with self._location.writing() as draft:
            pq.write_table(table, draft)

    def _recall(self, listing: Listing) -> None:
        with self._location.reading() as stream:
            table = pq.ParquetFile(stream).read()
        header = json.loads(table.schema.metadata[b"dfpn"])
        require_format(str(self._location), header["format"], FORMAT_VERSION)
        if header["format"] < FORMAT_VERSION:  # It has no times, so the files are read again.
            return
        files = {(file.path, file.stamp): file for file in listing.files}
        for path, stamp, sha256, taken, content in zip(*table.to_pydict().values(), strict=True):
            if (file := files.get((path, stamp))) and sha256:
                self.hashes[file] = sha256
                self.taken |= {file: taken} if taken else {}
            elif file:
                self._contents[file] = content
