"""Finding the model that a user names."""

from pathlib import Path

from dfpn_core.models.folder import ModelFolder


def find_model(reference: str) -> ModelFolder:
    """`reference` is a model folder, `models:/NAME@ALIAS` or `models:/NAME/VERSION`."""
    if not reference.startswith("models:"):
        return ModelFolder(Path(reference).expanduser())
    from components.tracking import Registry  # A plain folder does not wait for MLflow.

    registry = Registry()
    return registry.pull(registry.resolve(reference))
