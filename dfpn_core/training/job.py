"""One training run: what it is given, its key, and where it keeps its files."""

from pathlib import Path

from pydantic import BaseModel

from dfpn_core.hashing import content_name, file_hash
from dfpn_core.models.folder import ModelFolder
from dfpn_core.recipe import Recipe

_PACKAGE = Path(__file__).parent.parent


class TrainingJob(BaseModel):
    key: str
    dataset: Path
    recipe: Recipe
    start: Path | None = None  # The recipe's start, as a local file or model folder.
    minutes: float | None
    folder: Path
    cache_folder: Path
    cache_limit_bytes: int
    checkpoint_every_s: float = 60

    @property
    def steps_file(self) -> Path:
        return self.folder / "steps"

    @property
    def checkpoint_file(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def model_folder(self) -> Path:
        return self.folder / "model"


def run_key(
    data_version: str, recipe: Recipe, minutes: float | None, start: Path | None = None
) -> str:
    """Runs with one key are the same run: it covers all that decides the weights."""
    source = [
        (file.relative_to(_PACKAGE).as_posix(), file_hash(file))
        for file in sorted(_PACKAGE.rglob("*.py"))
    ]
    weights = start and file_hash(ModelFolder(start).weights_file if start.is_dir() else start)
    return content_name([data_version, recipe.model_dump(mode="json"), minutes, weights, source])
