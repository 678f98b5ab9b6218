"""A file or folder on this machine or in S3. Readers see all of a write or none of it."""

import os
import shutil
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import fs
from pydantic import ConfigDict, RootModel, field_validator

from dfpn_core.buckets import connection_to
from dfpn_core.errors import ServiceError
from dfpn_core.files import atomically
from dfpn_core.hashing import content_name

S3_SCHEME = "s3://"


class Location(RootModel[str]):
    model_config = ConfigDict(frozen=True)

    @field_validator("root", mode="before")
    @classmethod
    def _absolute(cls, value: Any) -> str:
        text = str(value)
        return text.rstrip("/") if text.startswith(S3_SCHEME) else os.path.abspath(text)  # noqa: PTH100

    @classmethod
    def of(cls, place: str | os.PathLike[str]) -> "Location":
        """From a path as a user types it, or an `s3://` URL."""
        return cls(os.path.expanduser(place))  # noqa: PTH111 - Path would fold a URL's slashes.

    def __str__(self) -> str:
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

    def files(self) -> list["Location"]:
        """The files directly in this folder, sorted, without drafts. It need not exist."""
        with self._reached() as (system, path):
            found = system().get_file_info(fs.FileSelector(path, allow_not_found=True))
        names = (info.base_name for info in found if info.is_file)
        return [self / name for name in sorted(names) if not name.startswith(".")]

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

    def fetched(self, cache: Path) -> Path:
        """This file or flat folder on this machine: itself, or a copy in `cache` made once."""
        if not self.is_remote:
            return Path(self.root)
        with self._reached() as (system, path):
            is_file = self.is_file()
            infos = system().get_file_info([path] if is_file else fs.FileSelector(path))
            files = {info.base_name: info for info in infos if info.is_file}
            stamps = sorted((info.path, info.size, info.mtime_ns) for info in files.values())
            copy = cache / content_name(stamps)
            if not copy.exists():
                with atomically(copy, first_wins=True) as draft:
                    draft.mkdir()
                    for name, info in files.items():
                        fs.copy_files(info.path, str(draft / name), source_filesystem=system())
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
            if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
                raise unreachable(self, error) from error
            raise


class CacheSpace(NamedTuple):
    """Where this node may keep copies, and how many bytes of decoded images."""

    folder: Path
    limit_bytes: int


def unreachable(location: Location, error: Exception) -> ServiceError:
    return ServiceError(
        f"Cannot use {location}: {str(error).rstrip('.')}. Check that the bucket exists, and "
        "AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or this account's role."
    )
