"""How the graph's steps hand results on: through storage, with only an address as a parameter.

Steps share no disk, and a parameter is too small for many classes' scores.
"""

import os
import traceback
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, validate_call

from components import RUN_VARIABLE
from components.claims import claiming
from components.events import Event, emit
from components.results import Failure
from components.workspace import Workspace
from dfpn_core.errors import UserError, full_disk, is_full_disk
from dfpn_core.hashing import content_name
from dfpn_core.location import Location
from dfpn_core.storage import read_json

Result = TypeVar("Result", bound=BaseModel)

_KILLED = "The step was stopped, ran out of memory or time, or lost its storage."


class RunFolder(NamedTuple):
    """One pipeline run's files."""

    location: Location

    @classmethod
    def of(cls, run: str | None = None) -> "RunFolder":
        return cls(cls.all() / (run or os.environ[RUN_VARIABLE]))

    @staticmethod
    def all() -> Location:
        return Workspace.from_environment().storage / "pipeline-runs"

    @property
    def ended(self) -> Location:
        """No step will read these files again."""
        return self.location / "ended"

    @property
    def outcome(self) -> Location:
        return self.location / "outcome.json"

    @property
    def unfinished(self) -> Location:
        """A file for each step that has begun and not succeeded, which says why."""
        return self.location / "unfinished"

    def failure(self) -> str:
        causes = (file.read_bytes().decode() for file in self.unfinished.files())
        return "\n".join(causes) or "A step could not start, or could not reach storage."


def last_success(name: str) -> Location:
    return RunFolder.all() / f"{name}.last-success.json"


def run_step(
    step: Callable[..., BaseModel],
    earlier: dict[str, str | list[str]] | None = None,
    show: Callable[[Any], None] | None = None,
    **parameters: Any,
) -> str:
    """Call a step with the results at the `earlier` addresses, and return its own result's.

    A recipe's failure passes through the steps that would have used its model.
    """
    cause = RunFolder.of().unfinished / content_name([step.__name__, earlier, parameters])
    try:
        cause.write(f"{step.__name__}: {_KILLED}")
        inputs = {name: _load(address) for name, address in (earlier or {}).items()}
        failed = [one for one in inputs.values() if isinstance(one, dict) and "failure" in one]
        with claiming(RunFolder.of().location):
            call = validate_call(step)
            result = Failure(**failed[0]) if failed else call(**inputs, **parameters)
        if show:
            show(result)
        address = RunFolder.of().location / f"{step.__name__}-{uuid.uuid4().hex[:8]}.json"
        address.write(result.model_dump_json())
        cause.remove()
    except Exception as error:
        if isinstance(error, UserError) or is_full_disk(error):
            emit(Event(kind="mistake", text=describe(error), task=step.__name__))
        with suppress(UserError):  # Storage may be what failed.
            cause.write(f"{step.__name__}: {describe(error)}")
        raise
    return str(address)


def result_at(address: str, kind: type[Result]) -> Result:
    return kind.model_validate(_load(address))


def failure_of(failures: list[Failure]) -> Exception:
    text = "\n".join(f"The recipe {one.recipe} failed. {one.failure}" for one in failures)
    return UserError(text) if all(one.is_mistake for one in failures) else RuntimeError(text)


def describe(error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if is_full_disk(error):
        return str(full_disk("a file"))
    return traceback.format_exception_only(error)[-1].strip()


def _load(address: str | list[str]) -> Any:
    if isinstance(address, list):
        return list(map(_load, address))
    return read_json(Location(address), dict[str, Any], "Start the run again.")
