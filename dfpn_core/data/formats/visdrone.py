"""VisDrone-DET: `images/NAME.jpg` beside `annotations/NAME.txt`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from dfpn_core.data.formats.source import Skipped, Source, SourceBox, SourceImage, split_of_folder
from dfpn_core.data.images import IMAGE_SUFFIXES
from dfpn_core.errors import UserError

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


class Row(NamedTuple):
    line: int
    box: tuple[float, float, float, float]
    score: float
    category: int


def annotation_files(files: Sequence[Path]) -> list[Path]:
    """None unless one has its image: other formats keep a classes.txt in such a folder."""
    images = _images(files)
    found = [
        file
        for file in files
        if file.suffix.lower() == ".txt" and file.parent.name.lower() == "annotations"
    ]
    return found if any((file.parent.parent, file.stem) in images for file in found) else []


def read(root: Path, files: Sequence[Path]) -> Source:
    images = _images(files)
    source = Source(classes=list(CLASSES))
    for annotation in annotation_files(files):
        image = images.get((annotation.parent.parent, annotation.stem))
        if image is None:
            source.skipped.append(Skipped(str(annotation), "no image of this name in ../images"))
            continue
        prefix = annotation.stem.partition("_")[0]
        sequence = prefix if prefix.isdigit() else annotation.stem  # DJI_0001 names no sequence.
        split = split_of_folder(annotation, root)
        boxes = list(_boxes(annotation))
        source.images.append(SourceImage(image, annotation, split, sequence, boxes))
    return source


def rows(file: Path) -> Iterator[Row]:
    """The rows of a label or result file: `x,y,w,h,score,category,truncation,occlusion`."""
    text = file.read_text("utf-8-sig", errors="replace")
    for line, row in enumerate(text.splitlines(), start=1):
        if not (row := row.rstrip(", \t")):
            continue
        try:
            x, y, width, height, score, category, *flags = map(float, row.split(","))
            if len(flags) > 2 or not category.is_integer():
                raise ValueError(row)
        except ValueError:
            raise UserError(
                f"{file}, line {line}: expected VisDrone's comma-separated "
                f"x,y,w,h,score,category,truncation,occlusion but found {row[:80]!r}. "
                "Correct or remove the line, and save the file as UTF-8."
            ) from None
        yield Row(line, (x, y, x + width, y + height), score, int(category))


def _images(files: Sequence[Path]) -> dict[tuple[Path, str], Path]:
    return {
        (file.parent.parent, file.stem): file
        for file in files
        if file.suffix.lower() in IMAGE_SUFFIXES and file.parent.name.lower() == "images"
    }


def _boxes(file: Path) -> Iterator[SourceBox]:
    for row in rows(file):
        position = f"line {row.line}"
        if row.category == IGNORED_REGION:
            yield SourceBox(row.box, None, position)
        elif 1 <= row.category <= len(CLASSES):
            yield SourceBox(row.box, CLASSES[row.category - 1], position, difficult=row.score == 0)
        elif row.category != OTHERS:
            raise UserError(
                f"{file}, {position}: VisDrone's categories are 0 to {OTHERS}, "
                f"not {row.category}. Correct or remove the line."
            )
