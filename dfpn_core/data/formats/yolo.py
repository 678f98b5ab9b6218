"""YOLO: a text file an image, with a class's number and a box in fractions on each line."""

from collections import defaultdict
from itertools import takewhile
from operator import eq

import numpy as np

from dfpn_core.data.formats import dota, visdrone, yolo_rows
from dfpn_core.data.formats.names import split_of_file
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import Annotation, Read, Source, rows_of
from dfpn_core.data.formats.tables import Table
from dfpn_core.data.formats.yolo_config import class_names, names_files, settings_of, split_lists
from dfpn_core.data.listing import File, Listing
from dfpn_core.errors import UserError

LAYOUT = "YOLO (one NAME.txt for each NAME.jpg, with data.yaml, classes.txt or a .names file)"
_MOST_UNNAMED_CLASSES = 1000


def label_files(listing: Listing, images: Images, read: Read) -> list[File]:
    taken = {*visdrone.label_files(listing, images, read), *names_files(listing)}
    taken.update(dota.label_files(listing, images, read))
    texts = [file for file in listing.files if file.suffix == ".txt" and file not in taken]
    folders = {file.folder for file in texts if images.has_stem(file.stem)}
    return [
        file
        for file in texts
        if file.folder in folders and (images.has_stem(file.stem) or not _is_about_the_set(file))
    ]


def read_labels(files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source = Source("line", in_fractions=True)
    pairs = dict(images.pair(files, source.skip))
    naming = {file: names for file in names_files(listing) if (names := class_names(file, read))}
    by_folder = defaultdict(list)
    for file in pairs:
        by_folder[file.folder].append(file)
    for folder, own in by_folder.items():
        names_file = _nearest(naming, folder)
        has_points = names_file and "kpt_shape" in settings_of(names_file, read)
        for table in yolo_rows.read_labels(own, read, bool(has_points)):
            names = naming[names_file] if names_file else _numbered(table)
            table.refuse(
                ~np.isin(table.values[:, 0], list(names)),
                0,
                f"there is no class {{}} in {names_file or 'a set without class names'}. "
                "Correct the line or the names.",
            )
            classes = np.zeros(max(names, default=0) + 1)
            classes[list(names)] = [source.declare(name) for name in names.values()]
            declared = frozenset(map(source.declare, names.values()))
            rows = rows_of(
                yolo_rows.boxes_in(table), classes[table.values[:, 0].astype(int)], table.lines
            )
            for file, its_rows in zip(table.files, table.by_file(rows), strict=True):
                split = images.split_of(pairs[file], file)
                source.annotations.append(
                    Annotation(pairs[file], file, split, its_rows, declared=declared)
                )
    source.names_classes = source.lists_classes = bool(naming)
    if source.classes and not naming:
        source.notes.append("No file names the classes, so they are called by their numbers.")
    source.place_in_splits = split_lists(listing, images, read, source).apply
    return source


def _is_about_the_set(file: File) -> bool:
    return bool(split_of_file(file.stem)) or file.stem.lower().startswith(
        ("readme", "licen", "notes")
    )


def _nearest(naming: dict[File, dict[int, str]], folder: str) -> File | None:
    """labelImg writes a classes.txt into every folder, each in its own order."""

    def closeness(file: File) -> tuple[int, int]:
        parts = [list(filter(None, path.split("/"))) for path in (file.folder, folder)]
        shared = sum(takewhile(bool, map(eq, *parts)))
        return shared, shared - len(parts[0])

    closest = max(map(closeness, naming), default=None)
    nearest = [file for file in naming if closeness(file) == closest]
    for other in nearest[1:]:
        if naming[other] != naming[nearest[0]]:
            raise UserError(f"{nearest[0]} and {other} name different classes. Remove one.")
    return nearest[0] if nearest else None


def _numbered(table: Table) -> dict[int, str]:
    highest = np.nan_to_num(table.values[:, 0]).max(initial=-1).clip(max=_MOST_UNNAMED_CLASSES)
    return {number: str(number) for number in range(int(highest) + 1)}
