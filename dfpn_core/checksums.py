"""Checksums of stored files: sealed into a file itself, or listed for a folder's files."""

import json
import mmap
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import xxhash

from dfpn_core.files import atomically

_MARK, _DIGITS = b"dfpn-xxh3:", 16
# A writer puts this anywhere in its file, such as in the metadata, and sealing fills it in.
BLANK_SEAL = _MARK.decode() + "0" * _DIGITS
SEAL_KEY = "dfpn_checksum"
_LISTED = ".checksums.json"

Content = bytes | bytearray | mmap.mmap


def seal(content: bytearray | mmap.mmap) -> None:
    start = content.find(BLANK_SEAL.encode()) + len(_MARK)
    content[start : start + _DIGITS] = _around(content, start)


def is_sound(content: Content, needs_seal: bool = False) -> bool:
    """Whether it is as it was sealed. An older file or another program's has no seal."""
    if (mark := content.find(_MARK)) < 0:
        return not needs_seal
    start = mark + len(_MARK)
    return content[start : start + _DIGITS] == _around(content, start)


def seal_file(file: Path) -> None:
    with _mapped(file, "r+b") as content:
        seal(content)


def is_sound_file(file: Path, needs_seal: bool = False) -> bool:
    if not (file.is_file() and file.stat().st_size):
        return False
    with _mapped(file, "rb") as content:
        return is_sound(content, needs_seal)


def checksum(file: Path) -> str:
    digest = xxhash.xxh3_128()
    with file.open("rb") as stream:
        while part := stream.read(2**20):
            digest.update(part)
    return digest.hexdigest()


def list_checksums(folder: Path, listing: Path) -> None:
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    listing.write_text(json.dumps({f.relative_to(folder).as_posix(): checksum(f) for f in files}))


def first_damaged(folder: Path, listing: Path) -> Path | None:
    """The first of the listed files that is not as it was, or else the listing itself."""
    try:
        expected = {folder / name: one for name, one in json.loads(listing.read_bytes()).items()}
    except (FileNotFoundError, ValueError):
        return listing
    return next((f for f in expected if not f.is_file() or checksum(f) != expected[f]), None)


def cached_folder(folder: Path, fill: Callable[[Path], object]) -> Path:
    """A flat `folder` of what `fill` writes, which is called again once it is damaged."""
    if first_damaged(folder, folder / _LISTED):
        with atomically(folder / _LISTED) as listing:
            (draft := listing.with_suffix(".files")).mkdir()
            try:
                fill(draft)
                list_checksums(draft, listing)
                for file in draft.iterdir():  # Singly, since others may be using the sound ones.
                    file.replace(folder / file.name)
            finally:
                shutil.rmtree(draft)
    return folder


def _around(content: Content, start: int) -> bytes:
    with memoryview(content) as view:
        digest = xxhash.xxh3_64(view[:start])
        digest.update(view[start + _DIGITS :])
    return digest.hexdigest().encode()


@contextmanager
def _mapped(file: Path, mode: str) -> Iterator[mmap.mmap]:
    access = mmap.ACCESS_READ if mode == "rb" else mmap.ACCESS_WRITE
    with file.open(mode) as stream, mmap.mmap(stream.fileno(), 0, access=access) as content:
        yield content
