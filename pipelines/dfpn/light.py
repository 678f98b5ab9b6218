"""The light install has this package, but neither `dfpn_components` nor torch."""

import functools
import importlib.util
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar

from dfpn_core.errors import UserError

P = ParamSpec("P")
T = TypeVar("T")


def require_whole_install() -> None:
    if _is_light():
        raise UserError(
            "The light install only uses an ONNX file on this machine. Write one with "
            "`dfpn export` where the whole of dfpn is installed, or install that in its place."
        )


def needs_whole_install(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def checked(*arguments: P.args, **options: P.kwargs) -> T:
        require_whole_install()
        return function(*arguments, **options)

    return checked


@contextmanager
def needing_the_survey_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(f"This needs {error.name}: install ./light[survey].") from None


@contextmanager
def reporting(
    task: str, progress: bool
) -> Iterator[tuple[Callable[[str], None], Callable[..., None]]]:
    """Where notes and a task's progress go. The light install has no bars, and warns."""
    if _is_light():
        yield warnings.warn, lambda *_: None
        return
    from dfpn.session import session

    with session(progress) as context:
        yield context.events.note, context.events.progress(task)


def list_prefix(location: Any) -> Any:
    if _is_light():
        raise UserError(
            f"The light install does not list folders in S3. Name the files in {location}."
        )
    from dfpn_components.storage import s3

    return s3.list_prefix(location)


def _is_light() -> bool:
    return not importlib.util.find_spec("dfpn_components")
