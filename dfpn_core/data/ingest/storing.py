"""Decoding image files as a check, and adding their bytes to the shards."""

import hashlib
from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from dfpn_core.data.images import (
    Facts,
    UnreadableImageError,
    checked_size,
    facts_of,
    require_small_file,
)
from dfpn_core.data.listing import File
from dfpn_core.data.records import StoredImage
from dfpn_core.data.shards import EncodedImage, Shards
from dfpn_core.outputs import SHEET_MARK
from dfpn_core.threads import TRANSFER_THREADS, map_ahead

_COMMENT_WITHIN_BYTES = 128


class Inspection(NamedTuple):
    """What a file turned out to hold: an image with this hash, or else a problem."""

    sha256: str | None
    problem: str | None = None
    facts: Facts = Facts()


class Stored(NamedTuple):
    inspections: list[Inspection]  # One a file.
    added: list[StoredImage]


# Stores the files whose hashes are not among the known, and calls back with how many are done.
Storer = Callable[[Sequence[File], Shards, Container[str], Callable[[int], None]], Stored]


def store_images(
    files: Sequence[File], shards: Shards, known: Container[str], on_progress: Callable[[int], None]
) -> Stored:
    inspections: list[Inspection] = []

    def fetch(file: File) -> bytes | Inspection:
        try:
            require_small_file(file.size)
            return file.read()
        except UnreadableImageError as error:
            return Inspection(None, str(error))
        except OSError as error:
            return Inspection(None, error.strerror or str(error))

    def inspect(encoded: bytes | Inspection) -> tuple[Inspection, EncodedImage | None]:
        if isinstance(encoded, Inspection):
            return encoded, None
        if SHEET_MARK.encode() in encoded[:_COMMENT_WITHIN_BYTES]:
            return Inspection(None, "a sheet that `dfpn stats` has drawn"), None
        image = None
        if (sha256 := hashlib.sha256(encoded).hexdigest()) not in known:
            try:
                width, height = checked_size(encoded)
            except UnreadableImageError as error:
                return Inspection(None, str(error)), None
            image = EncodedImage(sha256, width, height, encoded)
        return Inspection(sha256, facts=facts_of(encoded)), image

    def new_images() -> Iterator[EncodedImage]:
        if files and files[0].volume.is_remote:  # Waiting takes many threads, decoding few.
            outcomes = map_ahead(inspect, map_ahead(fetch, files, TRANSFER_THREADS))
        else:
            outcomes = map_ahead(lambda file: inspect(fetch(file)), files, ahead=16)
        added = set()
        for inspection, image in outcomes:
            inspections.append(inspection)
            on_progress(len(inspections))
            if image and image.sha256 not in added:
                added.add(image.sha256)
                yield image

    return Stored(inspections, shards.append(new_images()))
