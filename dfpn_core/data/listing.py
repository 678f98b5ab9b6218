"""The files of a source, wherever they lie. Paths are plain strings: there may be millions."""

import os
import time
import unicodedata
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from dfpn_core.errors import UserError

# Within the coarsest file system's tick, a file can change again and keep its times.
_SETTLED_NS = 2 * 10**9
_LEFTOVERS = (".", "__MACOSX", "@eaDir")


class Volume(Protocol):
    """A folder, an archive or an S3 prefix."""

    @property
    def origin(self) -> str: ...

    @property
    def is_remote(self) -> bool: ...

    def read(self, member: str) -> bytes: ...


@dataclass(frozen=True, slots=True, eq=False)
class File:
    path: str  # Within the source, with forward slashes.
    folder: str
    stem: str
    suffix: str  # In lower case.
    size: int
    stamp: str | None  # Changes whenever the content does; None if that cannot be promised.
    volume: Volume
    member: str  # What its volume calls it.

    @classmethod
    def at(cls, path: str, size: int, stamp: str | None, volume: Volume, member: str) -> "File":
        path = composed(path)
        folder, _, name = path.rpartition("/")
        stem, dot, suffix = name.rpartition(".")
        stem, suffix = (stem, dot + suffix.lower()) if dot else (name, "")
        return cls(path, folder, stem, suffix, size, stamp, volume, member)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def read(self) -> bytes:
        return self.volume.read(self.member)

    def __str__(self) -> str:
        return f"{self.volume.origin}/{self.member}"


class Listing(NamedTuple):
    origin: str  # As the user knows it.
    name: str  # Of its top folder, which may name a split.
    files: list[File]

    @classmethod
    def of(cls, origin: str, name: str, files: Iterable[File]) -> "Listing":
        return cls(origin, name, sorted(files, key=lambda file: file.path))


@dataclass(frozen=True)
class Folder:
    origin: str
    is_remote = False

    def read(self, member: str) -> bytes:
        with open(f"{self.origin}/{member}", "rb", buffering=0) as stream:  # noqa: PTH123
            return stream.readall()


def list_folder(path: Path) -> Listing:
    volume, settled = Folder(os.path.abspath(path)), time.time_ns() - _SETTLED_NS  # noqa: PTH100

    def walk(prefix: str, above: frozenset[tuple[int, int]]) -> Iterator[File]:
        for entry in os.scandir(f"{volume.origin}/{prefix}"):
            if entry.name.startswith(_LEFTOVERS):
                continue
            member = prefix + _as_text(entry)
            if entry.is_dir():
                if (identity := _identity(entry.stat())) not in above:  # Else a loop of links.
                    yield from walk(f"{member}/", above | {identity})
            elif entry.is_file():
                status = entry.stat()
                times = status.st_mtime_ns, status.st_ctime_ns
                stamp = f"{status.st_size}{times}" if status.st_ctime_ns < settled else None
                yield File.at(member, status.st_size, stamp, volume, member)
            elif entry.is_symlink():  # It leads nowhere, which reading it will report.
                yield File.at(member, 0, None, volume, member)

    files = walk("", frozenset({_identity(path.stat())}))
    return Listing.of(volume.origin, Path(volume.origin).name, files)


def passed_over(listing: Listing, suffixes: Container[str]) -> Iterator[str]:
    """A note about its files that have none of the `suffixes`, if it has any."""
    others = Counter(f.suffix for f in listing.files if f.suffix and f.suffix not in suffixes)
    if others:
        kinds = ", ".join(f"{count} {suffix}" for suffix, count in others.most_common(8))
        yield f"In {listing.origin}, files of these types are not read: {kinds}."


def is_visible(path: str) -> bool:
    """Whether it is a file of the user's: not a folder's entry, hidden, or left by an archiver."""
    return not any(not part or part.startswith(_LEFTOVERS) for part in path.split("/"))


def composed(text: str) -> str:
    """One spelling for accents, which macOS stores apart from their letters."""
    return unicodedata.normalize("NFC", text)


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _as_text(entry: os.DirEntry[str]) -> str:
    try:
        entry.name.encode()
    except UnicodeEncodeError:
        raise UserError(
            f"The name {os.fsencode(entry.path)!r} is not UTF-8. Rename the file."
        ) from None
    return entry.name
