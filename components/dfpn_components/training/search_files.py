"""A finished search's files: in its own folder, and copied to the user's."""

from dfpn_components.results import Trained
from dfpn_components.storage.training_runs import SEARCH
from dfpn_core.location import Location
from dfpn_core.models.folder import FILES
from dfpn_core.outputs import OutputFolder

WINNER, PLOT = "winner.yaml", "search.svg"


def output_folder(folder: Location) -> OutputFolder:
    return OutputFolder(folder, "tune", [*(f"model/{n}" for n in FILES), WINNER, PLOT, SEARCH])


def copy_results(trained: Trained, folder: Location) -> Trained:
    """The winner's model folder, its recipe, the plot and the ranking."""
    assert trained.search
    for name in FILES:
        (folder / "model" / name).write((trained.model / name).read_bytes())
    copies = {key: folder / getattr(trained.search, key).name for key in ("recipe", "plot")}
    for key, copy in copies.items():
        copy.write(getattr(trained.search, key).read_bytes())
    search = trained.search.model_copy(update=copies)
    (folder / SEARCH).write(search.model_dump_json(indent=2))
    return trained.model_copy(update={"model": folder / "model", "search": search})
