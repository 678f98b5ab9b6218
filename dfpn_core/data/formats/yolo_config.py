"""What goes with YOLO's label files: class names, and Ultralytics' or Darknet's splits."""

from collections.abc import Container, Iterator
from typing import Any

import yaml

from dfpn_core.data.formats.lists import SplitLists, without_alternatives
from dfpn_core.data.formats.names import essence, is_split_word, split_of_file
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import Read, Source, text_of
from dfpn_core.data.listing import File, Listing, composed
from dfpn_core.data.records import Split
from dfpn_core.errors import UserError

YAML = (".yaml", ".yml")


def names_files(listing: Listing) -> list[File]:
    """The files that may name the classes."""
    return [
        file
        for file in listing.files
        if file.suffix in (*YAML, ".names", ".labels")
        or file.name.lower() in ("classes.txt", "labels.txt")
    ]


def class_names(file: File, read: Read) -> dict[int, str]:
    """By their number; empty if the file is about something else."""
    is_yaml = file.suffix in YAML
    names: Any = (
        settings_of(file, read).get("names") if is_yaml else text_of(file, read).splitlines()
    )
    names = [names] if isinstance(names, str) else names
    try:
        numbered = names.items() if isinstance(names, dict) else enumerate(names or [])
        return {int(n): composed(name.strip()) for n, name in numbered if name.strip()}
    except (ValueError, AttributeError) as error:
        raise UserError(f"{file}: `names` must list the classes, or number them.") from error


def settings_of(file: File, read: Read) -> dict[str, Any]:
    if file.suffix not in YAML or b"names" not in read(file).replace(b"\0", b""):
        return {}  # A camera's calibration, for example.
    try:
        # Every value stays text: a class may be called 010 or no.
        settings = yaml.load(text_of(file, read), yaml.BaseLoader)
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

    by_path = {image.path: image for image in images.all}
    known, placed = folders | texts.keys() | by_path.keys(), False
    for file in (file for file in listing.files if file.suffix in YAML):
        settings = settings_of(file, read)
        root = _resolve(str(settings.get("path") or ""), [file.folder], folders) or file.folder
        for split, entry in _entries(settings) if "names" in settings else ():
            path, placed = _resolve(entry, [root, file.folder], known), True
            if path in texts:
                lists.read(texts[path], split, read, root, is_stated=True)
            elif path in by_path:
                lists.add([by_path[path]], split, root)
            elif path is not None:
                below = (i for i in images.all if i.path.startswith(f"{path}/".lstrip("/")))
                lists.add(below, split, root)
            elif (
                "roboflow" in settings and split != "train"
            ):  # It names all three, whatever it has.
                source.notes.append(f"{file} names a {split} split, and the export has none.")
            else:
                raise UserError(
                    f"{file} gives '{entry}' as {split}, and {listing.origin} has no images there. "
                    "Correct or remove that line. If its `path:` leads elsewhere, give the file "
                    "itself as the source."
                )
    if not placed:
        loose = (file for file in texts.values() if not images.has_stem(file.stem))
        for file, named in without_alternatives(loose, source):
            is_stated = named == "val" and is_split_word(file.stem) and file.size > 0
            lists.read(file, named, read, file.folder, is_stated)
    return lists


def _entries(settings: dict[str, Any]) -> Iterator[tuple[Split, str]]:
    for key, stated in settings.items():
        if is_split_word(key) and (split := split_of_file(key)):
            entries = [stated] if isinstance(stated, str) else stated
            yield from ((split, str(one)) for one in entries if one not in ("", "null", "~"))


def _resolve(entry: str, bases: list[str], known: Container[str]) -> str | None:
    """The longest end of `entry` that exists here. Its start is often another machine's."""
    parts = [part for part in composed(entry).replace("\\", "/").split("/") if part.strip(".")]
    ends = ["/".join(parts[start:]) for start in range(len(parts))] or [""]
    # Of `valid/images`, the `images` alone would be another split's.
    ends = [end for end in ends if end == ends[0] or essence(end) or not _names_split(parts)]
    tries = (f"{base}/{end}".strip("/") for end in ends for base in (*bases, ""))
    return next((path for path in tries if path in known), None)


def _names_split(parts: list[str]) -> bool:
    return any(map(is_split_word, parts[-2:]))
