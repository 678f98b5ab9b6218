"""Where a run keeps its files. `--fresh` takes a new folder, since the old may still be in use."""

import os
import uuid

from components import RUN_VARIABLE
from components.workspace import Workspace
from dfpn_core.location import Location

FRESH_STARTS = "fresh"
SEARCH = "search.json"


def run_folder(key: str, fresh: bool = False) -> Location:
    runs = Workspace.from_environment().runs
    starts = runs / FRESH_STARTS / key
    if fresh:  # Once a pipeline run, so that a step's retry keeps what its first try has trained.
        (starts / f"{os.environ.get(RUN_VARIABLE) or uuid.uuid4().hex}.start").write("")
    count = len(starts.files(r".*\.start"))
    return runs / (f"{key}-{count + 1}" if count else key)
