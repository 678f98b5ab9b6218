"""Finding the model that a user names, and putting one where a cluster can read it."""

from pathlib import Path

from components.workspace import Workspace
from dfpn_core.errors import UserError
from dfpn_core.hashing import content_name, file_hash
from dfpn_core.location import S3_SCHEME, Location
from dfpn_core.models.folder import FILES
from dfpn_core.outputs import local_path


def find_model(reference: str) -> Path:
    """`reference` is a path here or in S3, `models:/NAME@ALIAS` or `models:/NAME/VERSION`."""
    if reference.startswith("models:"):
        from components.registry.tracking import Registry  # A folder does not wait for MLflow.

        registry = Registry()
        return registry.pull(registry.resolve(reference)).path
    if reference.startswith(S3_SCHEME):
        try:
            return Workspace.from_environment().fetch(Location.of(reference))
        except FileNotFoundError:
            raise UserError(f"There is no model at {reference}.") from None
    return local_path(reference, "A model that is not in S3 or the registry")


def reachable(weights: Path) -> Location:
    """A weights file or model folder as workers can read it: itself, or a copy in storage."""
    workspace = Workspace.from_environment()
    if not workspace.cluster:
        return Location.of(weights)
    files = [weights / name for name in FILES] if weights.is_dir() else [weights]
    folder = workspace.storage / "weights" / content_name(map(file_hash, files))
    for file in files:
        copy = folder / file.name
        if not copy.is_file() or file_hash(workspace.fetch(copy)) != file_hash(file):
            copy.copy_from(file)
    return folder if weights.is_dir() else folder / weights.name
