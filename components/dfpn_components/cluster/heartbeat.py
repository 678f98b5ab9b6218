"""A sign of life between machines: a file in storage whose content keeps changing."""

import time
import uuid
from contextlib import suppress

from dfpn_core.errors import ServiceError
from dfpn_core.location import Location

_BEATS_A_LIMIT = 10


class Heartbeat:
    """Only changes count, so the two sides' clocks need not agree."""

    def __init__(self, file: Location, limit_s: float) -> None:
        self._file, self.limit_s = file, limit_s
        self._content, self._changed = b"", time.monotonic()
        self._next_write = self._next_read = 0.0

    def beat(self) -> None:
        if time.monotonic() >= self._next_write:
            self._next_write = time.monotonic() + self.limit_s / _BEATS_A_LIMIT
            with suppress(ServiceError):  # The next may get through.
                self._file.write(uuid.uuid4().hex)

    def silence_s(self) -> float:
        if time.monotonic() >= self._next_read:
            self._next_read = time.monotonic() + self.limit_s / _BEATS_A_LIMIT
            with suppress(ServiceError, FileNotFoundError):
                if (content := self._file.read_bytes()) != self._content:
                    self._content, self._changed = content, time.monotonic()
        return time.monotonic() - self._changed
