"""VisDrone-DET: `images/NAME.jpg` beside `annotations/NAME.txt`."""

import numpy as np

from dfpn_core.data.formats import dota
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import Annotation, Read, Source, corners, rows_of
from dfpn_core.data.formats.tables import Table, comma_separated, read_tables
from dfpn_core.data.formats.yolo_config import names_files
from dfpn_core.data.listing import File, Listing
from dfpn_core.data.records import Flags, Floats

LAYOUT = "VisDrone (images/NAME.jpg beside annotations/NAME.txt)"
CLASSES = (
    "pedestrian",
    "people",
    "bicycle",
    "car",
    "van",
    "truck",
    "tricycle",
    "awning-tricycle",
    "bus",
    "motor",
)
IGNORED_REGION, OTHERS = 0, 11
ROWS = comma_separated("VisDrone's x,y,w,h,score,category,truncation,occlusion", 6, 8)
SCORE, CATEGORY = 4, 5


def label_files(listing: Listing, images: Images, read: Read) -> list[File]:
    found = [
        file
        for file in listing.files
        if file.suffix == ".txt" and "/annotations/" in f"/{file.folder.lower()}/"
    ]
    paired = [file for file in found if images.has_stem(file.stem)]
    # YOLO sets use that folder's name too, but they list their classes and have no commas.
    if not paired or (names_files(listing) and not any(b"," in read(file) for file in paired)):
        return []
    return [] if dota.is_in(paired, read) else found


def read_labels(files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source = new_source()
    pairs = dict(images.pair(files, source.skip))
    for table in read_tables(list(pairs), read, ROWS):
        rows, kept = rows_in(table)
        for file, own in zip(table.files, table.by_file(rows, kept), strict=True):
            prefix = file.stem.partition("_")[0]
            sequence = prefix if prefix.isdigit() and prefix != file.stem else None
            split = images.split_of(file, pairs[file])
            source.annotations.append(Annotation(pairs[file], file, split, own, sequence))
    return source


def new_source() -> Source:
    return Source("line", list(CLASSES), {name: n for n, name in enumerate(CLASSES, start=1)})


def rows_in(table: Table, first: int = 0) -> tuple[Floats, Flags]:
    """From the columns that begin at `first`; and which rows are of a class or a region."""
    values = table.values[:, first:]
    table.refuse(
        ~np.isin(categories := values[:, CATEGORY], range(OTHERS + 1)),
        first + CATEGORY,
        f"VisDrone's categories are 0 to {OTHERS}, not {{}}. Correct or remove the line.",
    )
    # Category 0 becomes -1, which is a region's class.
    rows = rows_of(corners(values), categories - 1, table.lines, difficult=values[:, SCORE] == 0)
    return rows, categories != OTHERS
