"""Who runs the work that needs cores or GPUs: this machine, or a Ray cluster."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from dfpn_core.location import Location

Result = TypeVar("Result")


class Job(NamedTuple, Generic[Result]):
    function: Callable[..., Result]  # It takes `Machines`, and then the arguments.
    arguments: dict[str, Any]
    key: str  # Jobs with one key are the same work.
    needs_ray: bool = False
    within_s: float = math.inf  # After which it is given up, even if it only waits its turn.


class Executor(Protocol):
    @property
    def cluster(self) -> str | None:
        """Its address."""

    def run_job(self, job: Job[Result]) -> Result: ...

    def share(self, weights: Path) -> Location:
        """A weights file or a model folder, where a job can read it."""

    def require_room(self, workers: int) -> None:
        """Refuse, before any work, what is known not to fit or not to answer."""

    def stop_run(self) -> list[str]:
        """Stop this run's jobs that have outlived their steps, and name them."""
