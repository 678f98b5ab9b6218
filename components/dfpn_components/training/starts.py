"""Getting a recipe's starting weights onto this machine, once."""

import re
from http.client import HTTPException
from pathlib import Path

from dfpn_components import HUB_NAME
from dfpn_components.context import Context
from dfpn_components.events import Events
from dfpn_components.storage.downloads import fetch_url
from dfpn_core.errors import DamagedError, UserError
from dfpn_core.hashing import file_hash
from dfpn_core.links import public_part
from dfpn_core.location import S3_SCHEME
from dfpn_core.models.folder import ModelFolder
from dfpn_core.recipe import Recipe


def fetch_start(context: Context, recipe: Recipe) -> Path | None:
    """The local file or model folder that `recipe.start` stands for."""
    start = recipe.start
    if start is None:
        return None
    try:
        if start.startswith(("http://", "https://")):
            return fetch_url(context.workspace, context.events, start, False, _require_weights)
        if start.startswith(("models:", S3_SCHEME)) or Path(start).expanduser().exists():
            return _verified(context.find_model(start).resolve())
        if HUB_NAME.fullmatch(start):
            return _from_hub(start, context.events)
        raise FileNotFoundError("no such file or folder")
    except DamagedError:
        raise
    except (OSError, HTTPException, ValueError, UserError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"Cannot get {public_part(start)}, the starting weights of {recipe.name}: "
            f"{reason}. Supply the file "
            "with --set start=PATH, or train from scratch with --set start=null."
        ) from None


def fitted_to_start(recipe: Recipe, start: Path | None) -> Recipe:
    if not (start and start.is_dir()):
        return recipe
    model = recipe.model.started_from(ModelFolder(start).card.recipe.model)
    return recipe.model_copy(update={"model": model})


def _verified(path: Path) -> Path:
    return ModelFolder(path).verified().path if path.is_dir() else path


def _require_weights(download: Path) -> None:
    """Not every server states a length, so reading it is the proof that it is whole."""
    from dfpn_core.models.starts.reading import read_start

    try:
        read_start(download)
    except UserError as error:
        raise OSError(
            str(error).replace(str(download), "the download").partition(". ")[0]
        ) from error


def _from_hub(name: str, events: Events) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, "model.safetensors")
    if isinstance(cached, str) and _is_as_published(Path(cached)):
        return Path(cached)
    events.note(f"Downloading {name} from Hugging Face")
    try:
        file = Path(hf_hub_download(name, "model.safetensors", force_download=bool(cached)))
    except Exception as error:  # Its HTTP client's errors share no base with its own.
        raise OSError(f"{cached} is damaged" if isinstance(cached, str) else error) from error
    if not _is_as_published(file):
        raise OSError(f"{file} does not have its published SHA-256")
    return file


def _is_as_published(file: Path) -> bool:
    """The hub's cache links to a large file under its SHA-256."""
    published = file.resolve().name
    return not re.fullmatch("[0-9a-f]{64}", published) or file_hash(file) == published
