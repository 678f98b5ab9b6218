"""Users' text as the graph's parameters, in which Kubeflow takes `{{...}}` for a placeholder."""

from typing import Any

from dfpn_core.errors import UserError


def as_text(arguments: dict[str, Any]) -> dict[str, Any]:
    """The same arguments, in a form that reaches the steps unchanged."""
    return {
        key: list(map(_spared, value)) if isinstance(value, list) else _spared(value)
        for key, value in arguments.items()
    }


def _spared(value: Any) -> Any:
    if not (isinstance(value, str) and "{{" in value):
        return value
    if value.startswith('{"'):  # In JSON it can only be inside a string, which has escapes.
        return value.replace("{{", "{\\u007b")
    raise UserError(f"Kubeflow would take the {{{{ in '{value}' for a placeholder. Rename it.")
