"""Getting a recipe's starting weights onto this machine, once."""

from http.client import HTTPException
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

from components import HUB_NAME
from components.downloads import download, without_secrets
from components.events import note
from components.locks import exclusively
from components.models import find_model
from components.workspace import Workspace
from dfpn_core.errors import UserError
from dfpn_core.files import atomically
from dfpn_core.hashing import content_name
from dfpn_core.location import S3_SCHEME
from dfpn_core.models.folder import ModelFolder
from dfpn_core.models.starts.reading import read_start
from dfpn_core.recipe import Recipe


def fetch_start(recipe: Recipe) -> Path | None:
    """The local file or model folder that `recipe.start` stands for."""
    start = recipe.start
    if start is None:
        return None
    try:
        if start.startswith(("http://", "https://")):
            return _download(start)
        if start.startswith(("models:", S3_SCHEME)) or Path(start).expanduser().exists():
            return _require_whole(find_model(start).resolve())
        if HUB_NAME.fullmatch(start):
            return _from_hub(start)
        raise FileNotFoundError("no such file or folder")
    except (OSError, HTTPException, ValueError, UserError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise UserError(
            f"Cannot get {without_secrets(start)}, the starting weights of {recipe.name}: "
            f"{reason}. Supply the file "
            "with --set start=PATH, or train from scratch with --set start=null."
        ) from None


def _require_whole(path: Path) -> Path:
    if path.is_dir() and not ModelFolder(path).is_whole():
        raise FileNotFoundError("it is a folder, but not a whole model's")
    return path


def _download(url: str) -> Path:
    suffix = PurePosixPath(urlsplit(url).path).suffix
    file = Workspace.from_environment().cache.folder / "weights" / (content_name([url]) + suffix)
    with exclusively(file, "Waiting for another process to download the starting weights."):
        if not file.exists():
            with atomically(file) as draft:
                download(url, draft)
                # Not every server states a length, so reading it is the proof that it is whole.
                try:
                    read_start(draft)
                except UserError as error:
                    raise OSError("the download is cut short, or is not such weights") from error
    return file


def _from_hub(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    file = try_to_load_from_cache(name, "model.safetensors")
    if not isinstance(file, str):
        note(f"Downloading {name} from Hugging Face")
        try:
            file = hf_hub_download(name, "model.safetensors")
        except Exception as error:  # Its HTTP client's errors share no base with its own.
            raise OSError(error) from error
    return Path(file)
