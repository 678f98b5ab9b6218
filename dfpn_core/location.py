"""A file or folder on this machine or in S3. Readers see all of a write or none of it."""

import errno
import os
import re
import shutil
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import fs
from pydantic import ConfigDict, RootModel, ValidationInfo, field_validator

from dfpn_core.buckets import connection_to
from dfpn_core.checksums import cached_folder
from dfpn_core.errors import ServiceError, UserError, is_full_disk
from dfpn_core.files import atomically
from dfpn_core.hashing import content_name

S3_SCHEME = "s3://"
_VISIBLE = r"[^.].*"


class Stamp(NamedTuple):
    """Of a file. It changes when the file is written."""

    size: int
    time_ns: int

    def __str__(self) -> str:
        return f"{self.size}-{self.time_ns}"


class Location(RootModel[str]):
    model_config = ConfigDict(frozen=True)

    @field_validator("root", mode="before")
    @classmethod
    def _absolute(cls, value: Any, info: ValidationInfo) -> str:
        text = str(value)
        old, new = (info.context or {}).get("moved", (None, None))
        if old and text.startswith(f"{old}/"):
            text = f"{new}{text.removeprefix(str(old))}"
        return text.rstrip("/") if text.startswith(S3_SCHEME) else os.path.abspath(text)  # noqa: PTH100

    @classmethod
    def of(cls, place: str | os.PathLike[str]) -> "Location":
        """From a path as a user types it, or an `s3://` URL."""
        text = os.path.expanduser(str(place))  # noqa: PTH111 - Path would fold a URL's slashes.
        if (scheme := re.match(r"\w+://", text)) and scheme[0] != S3_SCHEME:
            raise UserError(f"A {scheme[0]} address cannot be used here. Give a path or s3://.")
        return cls(text)

    def __str__(self) -> str:
        return self.root

    def __fspath__(self) -> str:
        if self.is_remote:
            raise UserError(f"{self} is not on this machine. Give its text, from str().")
        return self.root

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.root}/{name}")

    @property
    def name(self) -> str:
        return self.root.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.root.rpartition("/")[0] or "/")

    @property
    def is_remote(self) -> bool:
        return self.root.startswith(S3_SCHEME)

    def is_file(self) -> bool:
        with self._reached() as (system, path):
            return bool(system().get_file_info(path).is_file)

    def stamp(self) -> Stamp:
        with self._reached() as (system, path):
            info = system().get_file_info(path)
        return Stamp(info.size or 0, info.mtime_ns or 0)

    def stamps(self, pattern: str = _VISIBLE, recursive: bool = False) -> dict[str, Stamp]:
        """Of the files in this folder whose paths within it match, sorted. It need not exist."""
        with self._reached() as (system, path):
            selector = fs.FileSelector(path, allow_not_found=True, recursive=recursive)
            found = system().get_file_info(selector)
        files = ((info.path[len(path) :].lstrip("/"), info) for info in found if info.is_file)
        return {
            name: Stamp(info.size, info.mtime_ns)
            for name, info in sorted(files, key=lambda file: file[0])
            if re.fullmatch(pattern, name, re.DOTALL)
        }

    def files(self, pattern: str = _VISIBLE) -> list["Location"]:
        """Those directly in this folder whose names match; by default, all but drafts."""
        return [self / name for name in self.stamps(pattern)]

    @contextmanager
    def reading(self) -> Iterator[pa.NativeFile]:
        with self._reached() as (system, path), system().open_input_file(path) as file:
            yield file

    def read_bytes(self) -> bytes:
        with self.reading() as file:
            return bytes(file.read())

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yield a local path to write the file at. It appears here when the block ends well."""
        if not self.is_remote:
            with atomically(Path(self.root)) as draft:
                yield draft
            return
        with tempfile.TemporaryDirectory() as scratch:
            draft = Path(scratch, self.name)
            yield draft
            with self._reached() as (system, path):
                fs.copy_files(str(draft), path, destination_filesystem=system())

    def write(self, content: str | bytes) -> None:
        with self.writing() as draft:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)

    def remove(self) -> None:
        """Delete this file or folder, if it exists."""
        with self._reached() as (system, path), suppress(FileNotFoundError):
            (system().delete_file if self.is_file() else system().delete_dir)(path)

    def move(self, target: "Location") -> None:
        """Within one store."""
        if not target.is_remote:
            Path(target.parent.root).mkdir(parents=True, exist_ok=True)
        with self._reached() as (system, path):
            system().move(path, target.root.removeprefix(S3_SCHEME))

    def fetched(self, cache: Path) -> Path:
        """This file or flat folder on this machine: itself, or a copy in `cache` made once."""
        if not self.is_remote:
            return Path(self.root)
        is_file = self.is_file()
        folder = self.parent if is_file else self
        if not (stamps := {self.name: self.stamp()} if is_file else self.stamps()):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.root)

        def fill(draft: Path) -> None:
            for name in stamps:
                with (folder / name)._reached() as (system, path):
                    fs.copy_files(path, str(draft / name), source_filesystem=system())

        copy = cached_folder(cache / content_name([folder.root, stamps]), fill)
        return copy / self.name if is_file else copy

    def copy_from(self, file: Path) -> None:
        with self.writing() as draft:
            shutil.copyfile(file, draft)

    @contextmanager
    def _reached(self) -> Iterator[tuple[Callable[[], fs.FileSystem], str]]:
        if not self.is_remote:
            yield fs.LocalFileSystem, self.root
            return
        path = self.root.removeprefix(S3_SCHEME)
        try:
            yield connection_to(path.partition("/")[0]), path
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # pyarrow's own hold the connection.
            if is_full_disk(error):
                raise
            if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                raise unreachable(self, error) from error
            raise


class CacheSpace(NamedTuple):
    """Where this node may keep copies, and how many bytes of decoded images."""

    folder: Path
    limit_bytes: int


def is_about_access(error: BaseException) -> bool:
    """Whether the file could not be got at, as against being absent or wrong inside."""
    codes = errno.EACCES, errno.EPERM, errno.EMFILE, errno.ENFILE, errno.ENOMEM
    return isinstance(error, MemoryError) or (
        isinstance(error, OSError)
        and not isinstance(error, FileNotFoundError)
        and (error.errno in codes or "AWS Error" in str(error))
    )


def unreachable(location: Location, error: Exception) -> ServiceError:
    return ServiceError(
        f"Cannot use {location}: {str(error).rstrip('.')}. Check that the bucket exists, and "
        "AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or this account's role."
    )
