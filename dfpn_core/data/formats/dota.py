"""DOTA: a text file an image, with four corners in pixels and a class's name on each line."""

import re
from collections import defaultdict
from collections.abc import Iterable

from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import Annotation, Read, Source, around, as_rows, text_of
from dfpn_core.data.formats.tables import first_lines
from dfpn_core.data.formats.yolo_config import class_names, names_files, split_lists
from dfpn_core.data.listing import File, Listing, composed
from dfpn_core.errors import UserError

LAYOUT = "DOTA (one NAME.txt for each NAME.png, with four corners and a name a line)"
_HEADER = re.compile(r"\s*(imagesource|gsd|acquisition dates?)\s*:", re.I)
_SEPARATORS = re.compile(r"[\s,]+")

_Object = tuple[list[float], str, bool]


def label_files(listing: Listing, images: Images, read: Read) -> list[File]:
    folders = defaultdict(list)
    for file in listing.files:
        if file.suffix == ".txt" and images.has_stem(file.stem):
            folders[file.folder].append(file)
    return [file for files in folders.values() if is_in(files, read) for file in files]


def is_in(files: Iterable[File], read: Read) -> bool:
    lines = (line.decode(errors="replace") for own in first_lines(files, read) for line in own)
    return any(_HEADER.match(line) or _object(line) for line in lines)


def read_labels(files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source = Source("line")
    pairs = dict(images.pair(files, source.skip))
    objects = {file: _objects(file, read) for file in pairs}
    names = (name for own in objects.values() for _, name, _ in own.values())
    listed = (name for file in names_files(listing) for name in class_names(file, read).values())
    index = source.collect_classes(listed, names)
    for file, image in pairs.items():
        rows = (
            [*box, index[name], difficult, False, line]
            for line, (box, name, difficult) in objects[file].items()
        )
        split = images.split_of(image, file)
        source.annotations.append(Annotation(image, file, split, as_rows(rows)))
    source.place_in_splits = split_lists(listing, images, read, source).apply
    return source


def _objects(file: File, read: Read) -> dict[int, _Object]:
    objects = {}
    for number, line in enumerate(text_of(file, read).splitlines(), start=1):
        if one := _object(line):
            objects[number] = one
        elif line.strip() and not _HEADER.match(line):
            raise UserError(
                f"{file}, line {number}: expected DOTA's four corners and a class but found "
                f"{line[:80]!r}. Correct or remove the line."
            )
    return objects


def _object(line: str) -> _Object | None:
    """A difficulty may follow the name."""
    fields = _SEPARATORS.split(line.strip(" \t\r,"))
    numbers = list(map(_number, fields))
    corners = [number for number in numbers[:8] if number is not None]
    if len(corners) < 8 or len(fields) < 9:
        return None
    # A class may be called by a number; but YOLO's fractions are all small.
    is_foreign = len(fields) > 10 or max(corners[1:]) <= 2 or "." in fields[8] or "," in line
    if numbers[8] is not None and is_foreign:
        return None
    is_rated = len(fields) > 9 and numbers[-1] is not None
    name = fields[8:-1] if is_rated else fields[8:]
    return around(corners), composed(" ".join(name)), is_rated and bool(numbers[-1])


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
