"""Hashes that name things by their content, the same on every machine."""

import functools
import hashlib
import json
from collections.abc import Iterable
from pathlib import Path


def content_name(parts: Iterable[object]) -> str:
    """Sixteen hex digits that follow from the JSON form of `parts`."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(json.dumps(part, sort_keys=True).encode() + b"\n")
    return digest.hexdigest()[:16]


def hash_fraction(*parts: str) -> float:
    """A number in [0, 1) that is evenly spread over different `parts`."""
    return int(content_name(parts), 16) / 16**16


def file_hash(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@functools.cache
def source_hash(package: Path = Path(__file__).parent) -> str:
    """Stands for a package's code. This one's decides what data and settings turn into."""
    files = sorted(package.rglob("*.py"))
    return content_name((file.relative_to(package).as_posix(), file_hash(file)) for file in files)
