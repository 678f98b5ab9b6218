"""Giving several commands a group of options, which each receives as one argument."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

Command = Callable[..., None]


def with_options(
    name: str, group: Callable[..., Any], **annotations: Any
) -> Callable[[Command], Command]:
    """The command's parameter `name` is what `group` returns, and its parameters become options.

    `annotations` replace those of some of them.
    """

    def decorate(command: Command) -> Command:
        added, own = inspect.signature(group).parameters, inspect.signature(command).parameters

        @functools.wraps(command)
        def decorated(**arguments: Any) -> None:
            value = group(**{key: arguments.pop(key) for key in added})
            command(**{name: value}, **arguments)

        parameters = [one for one in own.values() if one.name != name] + [
            one.replace(annotation=annotations.get(key, one.annotation))
            for key, one in added.items()
        ]
        decorated.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        decorated.__annotations__ = {one.name: one.annotation for one in parameters}
        return decorated

    return decorate
