"""What goes with YOLO's label files: class names, and Ultralytics' or Darknet's splits."""

from typing import Any

import yaml

from dfpn_core.data.formats.lists import SplitLists, without_alternatives
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import Read, Source, text_of
from dfpn_core.data.listing import File, Listing, composed
from dfpn_core.data.records import SPLITS
from dfpn_core.errors import UserError

_YAML = (".yaml", ".yml")


def names_files(listing: Listing) -> list[File]:
    """The files that may name the classes."""
    return [
        file
        for file in listing.files
        if file.suffix in (*_YAML, ".names", ".labels")
        or file.name.lower() in ("classes.txt", "labels.txt")
    ]


def class_names(file: File, read: Read) -> dict[int, str]:
    """By their number; empty if the file is about something else."""
    is_yaml = file.suffix in _YAML
    names: Any = (
        settings_of(file, read).get("names") if is_yaml else text_of(read(file)).splitlines()
    )
    names = [names] if isinstance(names, str) else names
    if names and "\ufffd" in str(names):
        raise UserError(f"The class names in {file} are not UTF-8. Save the file as that.")
    try:
        numbered = names.items() if isinstance(names, dict) else enumerate(names or [])
        return {int(n): composed(name.strip()) for n, name in numbered if name.strip()}
    except (ValueError, AttributeError) as error:
        raise UserError(f"{file}: `names` must list the classes, or number them.") from error


def settings_of(file: File, read: Read) -> dict[str, Any]:
    if file.suffix not in _YAML or b"names" not in read(file).replace(b"\0", b""):
        return {}  # A camera's calibration, for example.
    try:
        # Every value stays text: a class may be called 010 or no.
        settings = yaml.load(text_of(read(file)), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {error}") from error
    return settings if isinstance(settings, dict) else {}


def split_lists(listing: Listing, images: Images, read: Read, source: Source) -> SplitLists:
    lists = SplitLists(images)
    texts = {file.path: file for file in listing.files if file.suffix == ".txt"}
    folders = {""}
    for folder in {image.folder for image in images.all}:
        parts = folder.split("/")
        folders |= {"/".join(parts[:end]) for end in range(1, len(parts) + 1)}

    placed = False
    for file in (file for file in listing.files if file.suffix in _YAML):
        settings = settings_of(file, read)
        for split in SPLITS if "names" in settings else ():
            stated = settings.get(split) or []
            for entry in [stated] if isinstance(stated, str) else stated:
                path = _resolve(str(entry), file.folder, folders | texts.keys())
                if path in texts:
                    lists.read(texts[path], split, read, file.folder)
                elif path is not None:
                    below = (i for i in images.all if i.path.startswith(f"{path}/".lstrip("/")))
                    lists.add(below, split, file.folder)
                placed |= path is not None
    if not placed:
        loose = (file for file in texts.values() if not images.has_stem(file.stem))
        for file, named in without_alternatives(loose, source):
            lists.read(file, named, read, file.folder)
    return lists


def _resolve(entry: str, folder: str, known: set[str]) -> str | None:
    """The longest end of `entry` that exists here. Its start is often another machine's."""
    parts = [part for part in composed(entry).replace("\\", "/").split("/") if part.strip(".")]
    ends = ["/".join(parts[start:]) for start in range(len(parts))] or [""]
    tries = (f"{base}/{end}".strip("/") for end in ends for base in (folder, ""))
    return next((path for path in tries if path in known), None)
