"""What goes with YOLO's label files: class names, and Ultralytics' or Darknet's splits."""

import re
from collections.abc import Container, Iterator
from posixpath import commonpath, normpath
from typing import Any

import yaml

from dfpn_core.data.formats.lists import SplitLists, without_alternatives
from dfpn_core.data.formats.names import is_split_word, split_of_file
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import Read, Source, text_of
from dfpn_core.data.listing import File, Listing, composed
from dfpn_core.data.records import Split
from dfpn_core.errors import UserError

YAML = (".yaml", ".yml")
_SET_KEY = re.compile(rb"names|^(\xef\xbb\xbf)?(nc|train):", re.MULTILINE)
_NOTHING = "", "null", "None", "~"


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
    """Empty for a file about something else, such as a camera's calibration."""
    if file.suffix not in YAML or not _SET_KEY.search(read(file).replace(b"\0", b"")):
        return {}
    try:
        # Every value stays text: a class may be called 010 or no.
        settings = yaml.load(text_of(file, read), yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {error}") from error
    return settings if isinstance(settings, dict) else {}


def stated_splits(settings: dict[str, Any]) -> Iterator[tuple[Split, str]]:
    """Each folder, list or image that it gives."""
    for key, stated in settings.items():
        if is_split_word(key) and (split := split_of_file(key)) and not isinstance(stated, dict):
            entries = [stated] if isinstance(stated, str) else stated
            yield from ((split, str(one)) for one in entries if one not in _NOTHING)


def split_lists(listing: Listing, images: Images, read: Read, source: Source) -> SplitLists:
    lists = SplitLists(images)
    texts = {file.path: file for file in listing.files if file.suffix == ".txt"}
    folders = {""}
    for folder in {image.folder for image in images.all}:
        parts = folder.split("/")
        folders |= {"/".join(parts[:end]) for end in range(1, len(parts) + 1)}

    by_path = {image.path: image for image in images.all}
    known, placed = folders | texts.keys() | by_path.keys(), False
    for file in listing.files:
        stated = list(stated_splits(settings := settings_of(file, read)))
        (root,) = _resolved([top := str(settings.get("path") or "")], [file.folder], folders)
        paths = _resolved([entry for _, entry in stated], [root or file.folder, file.folder], known)
        if not (stated and ({"names", "nc"} & settings.keys() or any(paths))):
            continue
        if root is None and not f"{listing.origin}/{file.folder}".strip("/").endswith(
            tuple(_parts(top)[-1:]) or ""
        ):
            source.notes.append(f"{file} has the path '{top}', and its splits are found beside it.")
        scope, placed = file.folder if root is None else root, True
        scope = commonpath([scope, *filter(None, paths)])  # They are one set, wherever they lie.
        for (split, entry), path in zip(stated, paths, strict=True):
            if path in texts:
                lists.read(texts[path], split, read, scope, is_stated=True)
            elif path in by_path:
                lists.add([by_path[path]], split, scope)
            elif path is not None:
                below = (i for i in images.all if i.path.startswith(f"{path}/".lstrip("/")))
                lists.add(below, split, scope)
            elif "roboflow" in settings and split != "train":  # It always names all three.
                source.notes.append(f"{file} names a {split} split, and the export has none.")
            else:
                raise UserError(
                    f"{file} gives '{entry}' as {split}, and {listing.origin} has no images there. "
                    "Correct or remove that line. If it leads out of this folder, give the file "
                    "itself as the source."
                )
    if not placed:
        loose = (file for file in texts.values() if not images.has_stem(file.stem))
        for file, named in without_alternatives(loose, source):
            is_stated = named == "val" and is_split_word(file.stem) and file.size > 0
            lists.read(file, named, read, file.folder, is_stated)
    return lists


def _resolved(entries: list[str], bases: list[str], known: Container[str]) -> list[str | None]:
    """Where each is here. They may begin with another machine's folders, if all with the same."""

    def found(entry: str, start: list[str] | None) -> str | None:
        if start is None:
            ends = [composed(entry).replace("\\", "/")]
        else:
            parts = _parts(entry)
            ends = ["/".join(parts[len(start) :])] if parts[: len(start)] == start else []
            ends = [end for end in ends if end or not parts]
        tries = (normpath(f"./{base}/{end}") for end in ends for base in (*bases, ""))
        return next((p for path in tries if (p := "" if path == "." else path) in known), None)

    first = _parts(entries[0]) if entries else []
    starts = None, *(first[:length] for length in range(len(first) or 1))
    readings = ([found(entry, start) for entry in entries] for start in starts)
    return min(readings, key=lambda paths: paths.count(None))


def _parts(entry: str) -> list[str]:
    return [part for part in composed(entry).replace("\\", "/").split("/") if part.strip(".")]
