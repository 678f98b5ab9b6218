"""Finding ingested versions."""

from pathlib import Path

from dfpn_components import DATA_VERSION
from dfpn_components.storage.workspace import Workspace
from dfpn_core.data.dataset import Dataset, index_of
from dfpn_core.location import Location


def stored_dataset(workspace: Workspace, version: str | None) -> Dataset | None:
    """None if this storage does not have it."""
    index = version and index_of(workspace.datasets, version)
    return Dataset.open(index) if index and index.is_file() else None


def index_named(workspace: Workspace, source: str) -> Location | None:
    """If `source` is a version, or its index's address."""
    if DATA_VERSION.fullmatch(source) and not Path(source).is_dir():
        index = index_of(workspace.datasets, source)
    elif source.endswith(".parquet"):
        index = Location.of(source)
    else:
        return None
    return index if index.is_file() else None
