"""How a result or a failure crosses from one process to another."""

import errno
import traceback
from typing import Generic, Literal, TypeVar, cast

from pydantic import BaseModel, computed_field

from dfpn_core.errors import RunError, ServiceError, UserError, full_disk, is_full_disk

T = TypeVar("T")

_ABOUT_A_PATH = PermissionError, NotADirectoryError, IsADirectoryError, FileExistsError


class UnwatchedError(Exception):
    """No step has watched this job for a while."""


_ERRORS: dict[str, type[Exception]] = {
    "mistake": UserError,
    "service": ServiceError,
    "unwatched": UnwatchedError,
    "crash": RunError,
}


class Failure(BaseModel):
    failure: str
    kind: Literal["mistake", "service", "unwatched", "crash"] = "crash"
    step: str | None = None
    recipe: str | None = None

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        error = getattr(error, "cause", None) or error  # Ray wraps a worker's in a traceback.
        if is_full_disk(error) and not isinstance(error, UserError):
            error = full_disk("a file")
        is_too_long = isinstance(error, OSError) and error.errno == errno.ENAMETOOLONG
        if isinstance(error, ServiceError):
            return cls(failure=str(error), kind="service")
        if isinstance(error, (UserError, *_ABOUT_A_PATH)) or is_too_long:
            return cls(failure=str(error), kind="mistake")
        if isinstance(error, UnwatchedError):
            return cls(failure=str(error), kind="unwatched")
        if isinstance(error, RunError):
            return cls(failure=str(error), kind="mistake" if error.is_mistake else "crash")
        return cls(failure=traceback.format_exception_only(error)[-1].strip())

    @classmethod
    def of_recipes(cls, failures: list["Failure"]) -> "Failure":
        text = "\n".join(f"The recipe {one.recipe} failed. {one.failure}" for one in failures)
        return cls(failure=text, kind="mistake" if all(f.is_mistake for f in failures) else "crash")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def is_mistake(self) -> bool:
        """Whether the user can put it right."""
        return self.kind in ("mistake", "service")

    @property
    def described(self) -> str:
        return f"{self.step}: {self.failure}" if self.step else self.failure

    def error(self) -> Exception:
        return _ERRORS[self.kind](self.failure)


class Envelope(BaseModel, Generic[T]):
    result: T | None = None
    failure: Failure | None = None

    def open(self) -> T:
        if self.failure:
            raise self.failure.error()
        return cast(T, self.result)
