"""What ingest remembers of a source, so that it reads only what has changed since."""

import json
from contextlib import suppress

import pyarrow as pa

from dfpn_core.data.formats import LABEL_SUFFIXES
from dfpn_core.data.images import LARGEST_FILE_BYTES, Facts
from dfpn_core.data.listing import File, Listing
from dfpn_core.errors import DamagedError, UserError, require_format
from dfpn_core.hashing import content_name
from dfpn_core.location import Location
from dfpn_core.storage import reading_parquet, write_table
from dfpn_core.threads import TRANSFER_THREADS, map_ahead

FORMAT_VERSION = 2
_LARGEST_KEPT_BYTES = 2**26
_SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "stamp": pa.string(),
        "sha256": pa.string(),
        "taken": pa.float64(),
        "is_turned": pa.bool_(),
        "bands": pa.int32(),
        "content": pa.binary(),
    }
)


class SourceMemory:
    """Each image's hash and facts and each remote label file's content, while its stamp holds."""

    def __init__(self, store: Location, listing: Listing) -> None:
        self._location = store / "sources" / f"{content_name([listing.origin])}.parquet"
        self.hashes: dict[File, str] = {}
        self.facts: dict[File, Facts] = {}
        self._contents: dict[File, bytes] = {}
        with suppress(DamagedError):  # The files are then read again.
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
        small = (file for file in self._contents if file.size <= _LARGEST_KEPT_BYTES)
        files = [file for file in (*self.hashes, *small) if file.stamp]
        columns = (
            [file.path for file in files],
            [file.stamp for file in files],
            list(map(self.hashes.get, files)),
            *([self.facts.get(file, Facts())[n] for file in files] for n in range(3)),
            list(map(self._contents.get, files)),
        )
        header = {"format": FORMAT_VERSION}
        table = pa.table(list(columns), schema=_SCHEMA.with_metadata({"dfpn": json.dumps(header)}))
        write_table(self._location, table)

    def _recall(self, listing: Listing) -> None:
        with reading_parquet(self._location, remedy="") as file:
            table = file.read()
            header = json.loads(table.schema.metadata[b"dfpn"])
        require_format(str(self._location), header["format"], FORMAT_VERSION)
        if header["format"] < FORMAT_VERSION:  # It has no facts, so the files are read again.
            return
        files = {(file.path, file.stamp): file for file in listing.files}
        for path, stamp, sha256, *facts, content in zip(*table.to_pydict().values(), strict=True):
            if (known := files.get((path, stamp))) and sha256:
                self.hashes[known] = sha256
                self.facts[known] = Facts(*facts)
            elif known:
                self._contents[known] = content
