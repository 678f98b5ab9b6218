"""Where a run keeps its files. `--fresh` takes a new folder, since the old may still be in use."""

from dfpn_components.storage.workspace import Workspace
from dfpn_core.location import Location

SEARCH = "search.json"


def run_folder(workspace: Workspace, key: str, fresh_for: str | None = None) -> Location:
    """It is fresh once for each caller, so that a step's retry keeps what was trained."""
    starts = workspace.runs / "fresh" / key
    if fresh_for:
        (starts / f"{fresh_for}.start").write("")
    count = len(starts.files(r".*\.start"))
    return workspace.runs / (f"{key}-{count + 1}" if count else key)
