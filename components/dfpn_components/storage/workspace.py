"""Where datasets, runs and the registry are kept, as the environment says."""

import fcntl
import functools
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

from dfpn_core.errors import ServiceError, UserError
from dfpn_core.location import S3_SCHEME, CacheSpace, Location

_SHARED_SCHEME = "file://"


class Limits(NamedTuple):
    """In seconds."""

    checkpoint_every: float
    waiting: float  # For a cluster's resources.
    stalled: float  # Without progress.
    unwatched: float  # After which a job stops by itself.

    @classmethod
    def from_environment(cls) -> "Limits":
        return cls(
            _number("DFPN_CHECKPOINT_SECONDS", 60),
            60 * _number("DFPN_WAIT_MINUTES", 60),
            60 * _number("DFPN_STALL_MINUTES", 30),
            60 * _number("DFPN_UNWATCHED_MINUTES", 10),
        )


@dataclass(frozen=True)
class Workspace:
    home: Path
    storage: Location
    cache: CacheSpace
    limits: Limits
    is_shared: bool  # Whether other machines can read its storage.

    @classmethod
    def from_environment(
        cls, storage: Location | None = None, limits: Limits | None = None
    ) -> "Workspace":
        """A job has its caller's `storage` and `limits`."""
        home = _folder("DFPN_HOME", os.environ.get("DFPN_HOME") or ".dfpn")
        with suppress(OSError):  # Nothing is freed in a home that cannot be written.
            _in_use(home)
        given = os.environ.get("DFPN_STORAGE") or str(home)
        storage, limits = storage or _storage(given), limits or Limits.from_environment()
        cache = CacheSpace(home / "cache", int(1e9 * _number("DFPN_CACHE_GB", 10)))
        return cls(home, storage, cache, limits, given.startswith((S3_SCHEME, _SHARED_SCHEME)))

    @property
    def datasets(self) -> Location:
        return self.storage / "datasets"

    @property
    def runs(self) -> Location:
        return self.storage / "runs"

    @property
    def reports(self) -> Location:
        return self.storage / "reports"

    @property
    def pipeline_runs(self) -> Location:
        return self.storage / "pipeline-runs"

    @property
    def jobs(self) -> Location:
        return self.storage / "jobs"

    @property
    def weights(self) -> Location:
        """Copies for a cluster's workers."""
        return self.storage / "weights"

    @property
    def logs(self) -> Path:
        return self.home / "logs"

    @property
    def locks(self) -> Path:
        return self.home / "locks"

    @property
    def mlflow(self) -> Path:
        return self.home / "mlflow"

    def fetch(self, location: Location) -> Path:
        return location.fetched(self.cache.folder / "fetched")

    def require_storage(self) -> None:
        """Write, read back and delete."""
        token = uuid.uuid4().hex
        (probe := self.storage / f".probe-{token}").write(token)
        try:
            if probe.read_bytes() != token.encode():
                raise ServiceError(f"{self.storage} does not give back what is written to it.")
        finally:
            probe.remove()

    @contextmanager
    def alone(self) -> Iterator[bool]:
        """Whether no other process uses this home. If so, none begins to until the block ends."""
        try:
            fcntl.lockf(_in_use(self.home), fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            yield False
            return
        try:
            yield True
        finally:
            fcntl.lockf(_in_use(self.home), fcntl.LOCK_SH)


@functools.lru_cache(1)
def _in_use(home: Path) -> TextIO:
    """A lock that all processes which use the home share, for as long as they live."""
    stream = (home / ".in-use").open("a+")
    fcntl.lockf(stream, fcntl.LOCK_SH)
    return stream


def _storage(value: str) -> Location:
    if value.startswith(S3_SCHEME):
        return Location.of(value)
    if "://" in (folder := value.removeprefix(_SHARED_SCHEME)):
        raise UserError("DFPN_STORAGE must be a folder, s3://BUCKET/PREFIX or file:///FOLDER.")
    return Location.of(_folder("DFPN_STORAGE", folder))


def _folder(variable: str, value: str) -> Path:
    if "://" in value:
        raise UserError(f"{variable} must be a folder on this machine.")
    folder = Path(value).expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot use {folder}: {error.strerror}. Set {variable} to a folder you can write to."
        ) from error
    return folder


def _number(variable: str, default: float) -> float:
    try:
        value = float(os.environ.get(variable) or default)
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise UserError(f"{variable} must be a number from 0 up, such as {default}.")
    return value
