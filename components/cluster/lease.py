"""Signs of life between steps and jobs, as files in storage whose content keeps changing."""

import os
import time
import uuid
from contextlib import suppress

from components.workspace import JOB_VARIABLE, Limits
from dfpn_core.errors import ServiceError
from dfpn_core.location import Location

_LOOKS_A_LIMIT = 10


class UnwatchedError(Exception):
    """No step has watched this job for a while."""


class Sign:
    """Only changes count, so the two sides' clocks need not agree."""

    def __init__(self, file: Location, limit_s: float) -> None:
        self._file, self.limit_s = file, limit_s
        self._content, self._changed = b"", time.monotonic()
        self._next_write = self._next_read = 0.0

    def give(self) -> None:
        if time.monotonic() >= self._next_write:
            self._next_write = time.monotonic() + self.limit_s / _LOOKS_A_LIMIT
            with suppress(ServiceError):  # The next may get through.
                self._file.write(uuid.uuid4().hex)

    def silence_s(self) -> float:
        if time.monotonic() >= self._next_read:
            self._next_read = time.monotonic() + self.limit_s / _LOOKS_A_LIMIT
            with suppress(ServiceError, FileNotFoundError):
                if (content := self._file.read_bytes()) != self._content:
                    self._content, self._changed = content, time.monotonic()
        return time.monotonic() - self._changed


def lease_of(job_folder: Location) -> Sign:
    """A step's sign that it still wants its job. Without it, the job frees its machines."""
    return Sign(job_folder / "watched", Limits.from_environment().unwatched)


def own_lease() -> Sign | None:
    folder = os.environ.get(JOB_VARIABLE)
    return lease_of(Location(folder)) if folder else None
