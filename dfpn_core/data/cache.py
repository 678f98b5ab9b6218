"""Decoded images, in a bounded folder that a node's workers share through the page cache."""

import threading
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from dfpn_core.checksums import BLANK_SEAL, is_sound_file, seal
from dfpn_core.data.framing import Framing
from dfpn_core.data.images import Pixels, decode, resize
from dfpn_core.data.records import StoredImage
from dfpn_core.data.shards import Shards
from dfpn_core.errors import ServiceError
from dfpn_core.files import atomically
from dfpn_core.location import CacheSpace
from dfpn_core.threads import shared_cache

_RECENT_BYTES, _RECENT_IMAGES = 2**29, 512  # Somewhat more than the sample order keeps in play.
_LOCKS = 1024  # Threads that want one image take turns, so that only the first decodes it.
_HEADER = BLANK_SEAL.encode()


class ImageCache:
    """Serves images at a model's scale.

    Training visits all images in turn, which would make an evicting cache miss every time.
    So a fixed set that fits is kept on disk, and the rest stay in memory while they are recent.
    """

    def __init__(
        self, space: CacheSpace, shards: Shards, framing: Framing, images: Sequence[StoredImage]
    ) -> None:
        self._folder, self._shards, self._framing = space.folder / "images", shards, framing
        mean_bytes = 3 * np.prod([framing.resized(i.width, i.height) for i in images], 1).mean()
        recent = min(max(2, int(_RECENT_BYTES / mean_bytes)), _RECENT_IMAGES)
        self._recent = shared_cache(self._decode, recent)
        self._locks = [threading.Lock() for _ in range(_LOCKS)]
        self._kept: set[str] = set()
        self._verified: set[str] = set()
        spare_bytes = space.limit_bytes
        for image in dict.fromkeys(images):
            width, height = framing.resized(image.width, image.height)
            if (size := len(_HEADER) + width * height * 3) <= spare_bytes:
                spare_bytes -= size
                self._kept.add(self._name(image))
        self._trim_others(spare_bytes)

    def __getitem__(self, image: StoredImage) -> Pixels:
        name = self._name(image)
        if name not in self._kept:
            return self._recent(image)
        with self._locks[hash(name) % _LOCKS]:
            return self._from_disk(image, name)

    def _from_disk(self, image: StoredImage, name: str) -> Pixels:
        width, height = self._framing.resized(image.width, image.height)
        file = self._folder / name
        with suppress(OSError, ValueError):  # Not there yet, or damaged.
            content = np.memmap(file, np.uint8, "r", shape=len(_HEADER) + height * width * 3)
            if name in self._verified or is_sound_file(file, needs_seal=True):
                self._verified.add(name)
                return content[len(_HEADER) :].reshape(height, width, 3)
        pixels = self._decode(image)
        sealed = bytearray(_HEADER)
        sealed += np.ascontiguousarray(pixels).reshape(-1).data
        seal(sealed)
        try:
            with atomically(file, durable=False) as draft:
                draft.write_bytes(sealed)
            self._verified.add(name)
        except (OSError, ServiceError):  # A full disk slows training down but does not stop it.
            self._kept.discard(name)
        return pixels

    def _name(self, image: StoredImage) -> str:
        width, height = self._framing.resized(image.width, image.height)
        return f"{image.sha256}-{width}x{height}.pixels"

    def _decode(self, image: StoredImage) -> Pixels:
        size = self._framing.resized(image.width, image.height)
        return resize(decode(self._shards.read(image)), *size)

    def _trim_others(self, spare_bytes: int) -> None:
        """Leave other runs the newest of their images that fit beside this run's."""
        others = []
        for file in self._folder.glob("[!.]*"):
            if file.name not in self._kept:
                with suppress(FileNotFoundError):  # Another worker trims too.
                    status = file.stat()
                    others.append((status.st_mtime, status.st_size, file))
        for _, size, file in sorted(others, reverse=True):
            spare_bytes -= size
            if spare_bytes < 0:
                file.unlink(missing_ok=True)
