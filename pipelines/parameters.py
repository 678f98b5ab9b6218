"""What a command hands to the graph, here or on a cluster."""

from typing import Any, NamedTuple

from dfpn_core.errors import UserError


class Parameters(NamedTuple):
    sources: list[str]
    recipes: list[str]
    overrides: list[str]
    minutes: float  # 0 for the recipe's own length.
    workers: int
    name: str
    fresh: bool
    reading: str  # Ingest's options, as JSON.
    floor: float
    margin: float

    def for_kubeflow(self) -> dict[str, Any]:
        """So that it reaches the steps unchanged: Kubeflow takes `{{...}}` for a placeholder."""
        return {
            key: list(map(_spared, value)) if isinstance(value, list) else _spared(value)
            for key, value in self._asdict().items()
        }


def _spared(value: Any) -> Any:
    if not (isinstance(value, str) and "{{" in value):
        return value
    if value.startswith('{"'):  # In JSON it can only be inside a string, which has escapes.
        return value.replace("{{", "{\\u007b")
    raise UserError(f"Kubeflow would take the {{{{ in '{value}' for a placeholder. Rename it.")
