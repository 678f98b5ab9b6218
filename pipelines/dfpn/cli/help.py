"""Help that shows what to type after an option, where typer would show a Python type."""

from functools import partial
from typing import Any

from typer.core import TyperCommand, TyperGroup


class _Plain:
    def get_params(self, context: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(context)  # type: ignore[misc]
        for one in parameters:
            one.display_type_rich = partial(_value_of, one)
        return parameters


class Command(_Plain, TyperCommand):
    pass


class Group(_Plain, TyperGroup):
    pass


def _value_of(parameter: Any, ctx: Any) -> str:
    if parameter.param_type_name == "argument" or parameter.is_flag:
        return ""
    choices = parameter.type_descriptor.choices or ()
    named = "|".join(str(getattr(choice, "value", choice)) for choice in choices)
    return str(parameter.metavar or named or parameter.opts[0].rpartition("-")[2].upper())
