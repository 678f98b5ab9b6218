"""One training run: what it is given, its key, and where it keeps its files."""

from pathlib import Path

from pydantic import BaseModel

from dfpn_core.code_hash import code_hash
from dfpn_core.hashing import content_name, file_hash
from dfpn_core.location import Location
from dfpn_core.models.folder import CARD, ModelFolder
from dfpn_core.recipe import Recipe


class TrainingJob(BaseModel):
    key: str
    dataset: Location
    recipe: Recipe
    start: Location | None = None  # The recipe's start, as a file or a model folder.
    start_names: dict[str, str] = {}  # What the dataset calls the start's renamed classes.
    minutes: float | None
    folder: Location
    checkpoint_every_s: float = 60

    @property
    def plan_file(self) -> Location:
        return self.folder / "plan.json"

    @property
    def checkpoints(self) -> Location:
        return self.folder / "checkpoints"

    @property
    def model_folder(self) -> Location:
        return self.folder / "model"

    def is_finished(self) -> bool:
        return (self.model_folder / CARD).is_file()


def weights_hash(start: Path) -> str:
    return file_hash(ModelFolder(start).weights_file if start.is_dir() else start)


def training_code(recipe: Recipe) -> list[str]:
    """The modules that, with all that they import, decide the recipe's weights."""
    network = recipe.model.network.partition(":")[0]
    return ["dfpn_core.training.loop", "dfpn_core.search.ranking", network]


def run_key(
    data_version: str,
    recipe: Recipe,
    minutes: float | None,
    start: Path | None = None,
    start_names: dict[str, str] | None = None,
) -> str:
    """Runs with one key are the same run: it covers all that decides the weights."""
    settings, weights = recipe.deciding_weights(), start and weights_hash(start)
    code = code_hash(*training_code(recipe))
    return content_name([data_version, settings, minutes, weights, start_names or {}, code])
