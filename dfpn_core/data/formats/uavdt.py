"""UAVDT: `SEQUENCE/img000001.jpg`, with all of a sequence's boxes in `SEQUENCE_gt_whole.txt`."""

import re
from collections import defaultdict

import numpy as np

from dfpn_core.data.formats.names import split_of_file
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import (
    NO_ROWS,
    REGION,
    Annotation,
    Read,
    Source,
    corners,
    rows_of,
    text_of,
)
from dfpn_core.data.formats.tables import comma_separated, read_tables
from dfpn_core.data.listing import File, Listing
from dfpn_core.data.records import Floats, Split

LAYOUT = "UAVDT (SEQUENCE/img000001.jpg and SEQUENCE_gt_whole.txt)"
CLASSES = ("car", "truck", "bus")
_ROWS = comma_separated("UAVDT's frame,id,left,top,w,h,out_of_view,occlusion,category", 9, 9)
_CATEGORY = 8
_OBJECTS, _REGIONS = "_gt_whole", "_gt_ignore"


def label_files(listing: Listing, images: Images, read: Read) -> list[File]:
    return [
        file for file in listing.files if file.suffix == ".txt" and file.stem.endswith(_OBJECTS)
    ]


def read_labels(files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source = Source("line", list(CLASSES), {name: n for n, name in enumerate(CLASSES, start=1)})
    texts = {file.stem: file for file in listing.files if file.suffix == ".txt"}
    splits, frames = _splits(listing, images, read), defaultdict(list)
    for image in images.all:
        if number := re.fullmatch("img([0-9]+)", image.stem):
            frames[image.folder.rpartition("/")[2] or listing.name].append((int(number[1]), image))

    for file in files:
        sequence = file.stem.removesuffix(_OBJECTS)
        regions_file = texts.get(sequence + _REGIONS)
        objects, regions = _by_frame(file, read), _by_frame(regions_file, read)
        for frame, image in frames[sequence]:
            rows = np.concatenate([objects.pop(frame, NO_ROWS), regions.get(frame, NO_ROWS)])
            split = splits.get(sequence) or images.split_of(image)
            labels = file if len(rows) else None
            source.annotations.append(
                Annotation(image, labels, split, rows, sequence, regions_file=regions_file)
            )
        if objects:
            source.skip(file, f"{len(objects)} of its frames have no image, such as {min(objects)}")
    return source


def _by_frame(file: File | None, read: Read) -> dict[int, Floats]:
    if file is None:
        return {}
    (table,) = read_tables([file], read, _ROWS)
    categories, is_regions = table.values[:, _CATEGORY], file.stem.endswith(_REGIONS)
    if not is_regions:
        table.refuse(
            ~np.isin(categories, (1, 2, 3)), _CATEGORY, "UAVDT's categories are 1 to 3, not {}."
        )
    rows = rows_of(
        corners(table.values[:, 2:]), REGION if is_regions else categories - 1, table.lines
    )
    return table.by_frame(rows)


def _splits(listing: Listing, images: Images, read: Read) -> dict[str, Split]:
    """By sequence, from the official `M_attr/test/M0203_attr.txt` or a `test_sequences.txt`."""
    splits: dict[str, Split] = {}
    for file in listing.files:
        if file.stem.endswith("_attr") and (split := images.folders.split(file.folder)):
            splits[file.stem.removesuffix("_attr").strip()] = split
        elif file.suffix == ".txt" and (split := split_of_file(file.stem)):
            splits |= dict.fromkeys(text_of(file, read).split(), split)
    return splits
