"""What a command hands to the graph, here or on a cluster."""

from typing import Any, NamedTuple

from dfpn_core.errors import UserError
from dfpn_core.links import concealed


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
        """Without secrets, which it would log, and without the `{{` of its placeholders."""
        public = self._replace(
            sources=list(map(concealed, self.sources)),
            overrides=list(map(_with_concealed_start, self.overrides)),
        )
        return {
            key: list(map(_spared, value)) if isinstance(value, list) else _spared(value)
            for key, value in public._asdict().items()
        }


def _with_concealed_start(override: str) -> str:
    key, _, value = override.partition("=")
    address = value.strip().strip("\"'")
    return override if concealed(address) == address else f"{key}={concealed(address)}"


def _spared(value: Any) -> Any:
    if not (isinstance(value, str) and "{{" in value):
        return value
    if value.startswith('{"'):  # In JSON it can only be inside a string, which has escapes.
        return value.replace("{{", "{\\u007b")
    raise UserError(f"Kubeflow would take the {{{{ in '{value}' for a placeholder. Rename it.")
