"""A request as the graph's parameters."""

import inspect
from collections.abc import Callable
from typing import Any

from dfpn_components.request import Request
from dfpn_core.errors import UserError
from dfpn_core.links import concealed

# Under the names of a `Request`'s fields: values, or while a graph is built, what stands for them.
Parameters = dict[str, Any]


def parameters_of(request: Request) -> Parameters:
    """Without secrets, which Kubeflow would log, and without the `{{` of its placeholders."""
    public = dict(request) | {
        "sources": list(map(concealed, request.sources)),
        "overrides": list(map(_with_concealed_start, request.overrides)),
        "minutes": request.minutes or 0.0,
        "reading": request.reading.model_dump_json(exclude_defaults=True),
    }
    return {
        key: list(map(_escaped, value)) if isinstance(value, list) else _escaped(value)
        for key, value in public.items()
    }


def taking_a_request(
    body: Callable[[Parameters], Any], name: str, returns: Any, **more: Any
) -> Callable[..., Any]:
    """`body` as a function that `dsl.pipeline` can read. `more` are the types of other inputs."""
    defaults = parameters_of(Request())
    types = more | {k: list[str] if isinstance(v, list) else type(v) for k, v in defaults.items()}
    del defaults["sources"]

    def function(*channels: Any) -> Any:
        return body(dict(zip(types, channels, strict=True)))

    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    parameters = [
        inspect.Parameter(key, kind, default=defaults.get(key, empty), annotation=type_)
        for key, type_ in types.items()
    ]
    function.__signature__ = inspect.Signature(parameters, return_annotation=returns or empty)  # type: ignore[attr-defined]
    function.__name__ = name
    return function


def wanted_by(component: Any, parameters: Parameters) -> Parameters:
    return {key: one for key, one in parameters.items() if key in component.component_spec.inputs}


def _with_concealed_start(override: str) -> str:
    key, _, value = override.partition("=")
    address = value.strip().strip("\"'")
    return override if concealed(address) == address else f"{key}={concealed(address)}"


def _escaped(value: Any) -> Any:
    if not (isinstance(value, str) and "{{" in value):
        return value
    if value.startswith('{"'):  # In JSON it can only be inside a string, which has escapes.
        return value.replace("{{", "{\\u007b")
    raise UserError(f"Kubeflow would take the {{{{ in '{value}' for a placeholder. Rename it.")
