"""A step's sign that it still wants its job. Without one, the job stops and frees its machines."""

import os
import time
import uuid
from contextlib import suppress

from components.workspace import JOB_VARIABLE, Limits
from dfpn_core.errors import ServiceError
from dfpn_core.location import Location

_SIGNS_A_LIMIT = 10


class UnwatchedError(Exception):
    """No step has watched this job for a while."""


class Lease:
    """Only changes of the sign count, so the two sides' clocks need not agree."""

    def __init__(self, job_folder: Location) -> None:
        self._file, self._limit_s = job_folder / "watched", Limits.from_environment().unwatched
        self._sign, self._changed, self._due = b"", time.monotonic(), 0.0

    @classmethod
    def of_this_job(cls) -> "Lease | None":
        folder = os.environ.get(JOB_VARIABLE)
        return cls(Location(folder)) if folder else None

    def renew(self) -> None:
        if self._is_due():
            with suppress(ServiceError):  # The next renewal may get through.
                self._file.write(uuid.uuid4().hex)

    def has_lapsed(self, limits: float = 1) -> bool:
        if self._is_due():
            with suppress(ServiceError, FileNotFoundError):
                if (sign := self._file.read_bytes()) != self._sign:
                    self._sign, self._changed = sign, time.monotonic()
            return time.monotonic() - self._changed > limits * self._limit_s
        return False

    def _is_due(self) -> bool:
        if due := time.monotonic() >= self._due:
            self._due = time.monotonic() + self._limit_s / _SIGNS_A_LIMIT
        return due
