"""Arguments that have crossed from another process as JSON."""

from collections.abc import Callable, Mapping
from typing import Any, get_type_hints

from pydantic import TypeAdapter


def typed_arguments(
    function: Callable[..., object], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """Each as the type that `function` declares for it."""
    types = get_type_hints(function, include_extras=True)
    return {name: TypeAdapter(types[name]).validate_python(one) for name, one in arguments.items()}
