"""Where datasets, runs and the registry are kept and where work runs, as the environment says."""

import fcntl
import functools
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TextIO

from dfpn_core.errors import UserError
from dfpn_core.location import S3_SCHEME, CacheSpace, Location

# Set in a Ray job, and in its workers: the job's folder in storage.
JOB_VARIABLE = "DFPN_JOB"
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
    cluster: str | None  # The Jobs API to which heavy work goes.

    @classmethod
    def from_environment(cls) -> "Workspace":
        home = _folder("DFPN_HOME", os.environ.get("DFPN_HOME") or ".dfpn")
        with suppress(OSError):  # Nothing is freed in a home that cannot be written.
            _in_use(home)
        storage = os.environ.get("DFPN_STORAGE") or str(home)
        cache = CacheSpace(home / "cache", int(1e9 * _number("DFPN_CACHE_GB", 10)))
        return cls(home, _storage(storage), cache, _cluster(storage))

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


def _cluster(storage: str) -> str | None:
    address = os.environ.get("RAY_ADDRESS", "")
    if address in ("", "local") or JOB_VARIABLE in os.environ:
        return None
    if not storage.startswith((S3_SCHEME, _SHARED_SCHEME)):
        raise UserError(
            "RAY_ADDRESS names a cluster, whose workers could not read this machine's storage. Set "
            "DFPN_STORAGE to s3://BUCKET/PREFIX, or to file:///FOLDER if every node mounts that "
            "folder; or unset RAY_ADDRESS to work here."
        )
    if not address.startswith(("http://", "https://")):
        raise UserError("RAY_ADDRESS must be the cluster's Jobs API, such as http://HEAD:8265.")
    return address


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
