"""The light install has this package, but neither `dfpn_components` nor torch."""

import functools
import importlib.util
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from dfpn_core.errors import UserError

P = ParamSpec("P")
T = TypeVar("T")


def require_whole_install() -> None:
    if not importlib.util.find_spec("dfpn_components"):
        raise UserError(
            "The light install only loads an ONNX file on this machine. Write one with "
            "`dfpn export` where the whole of dfpn is installed, or install that in its place."
        )


def needs_whole_install(function: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(function)
    def checked(*arguments: P.args, **options: P.kwargs) -> T:
        require_whole_install()
        return function(*arguments, **options)

    return checked
