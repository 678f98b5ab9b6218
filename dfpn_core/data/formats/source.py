"""What a format's reader is given, and what it hands to ingest."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dfpn_core.data.listing import File
from dfpn_core.data.records import Flags, Floats, Split

# The columns of an annotation's rows, after x1, y1, x2, y2. The position is where the file says so.
CLASS, DIFFICULT, CROWD, POSITION = range(4, 8)
REGION = -1  # The class of a region to ignore.
NO_ROWS = np.empty((0, 8))

Read = Callable[[File], bytes]


class Skipped(NamedTuple):
    """Something that ingest left out."""

    file: str
    reason: str


@dataclass(slots=True)
class Annotation:
    image: File
    file: File | None  # None if the source says nothing about this image.
    split: Split | None
    rows: Floats = field(default_factory=lambda: NO_ROWS)  # (N, 8)
    sequence: str | None = None  # If the format names one.
    stated_size: tuple[float, float] | None = None
    source_id: int | str | None = None
    regions_file: File | None = None  # If regions have a file of their own.
    flight: tuple[str, ...] = ()  # What its folders say besides its split.
    scope: tuple[str, ...] = ()  # The same for the folder within which its split is given.
    declared: frozenset[int] | None = None  # The classes in its own list, if there are several.


@dataclass
class Source:
    position: str  # What a row's position counts: lines, objects or annotations.
    classes: list[str] = field(default_factory=list)
    class_ids: dict[str, int] = field(default_factory=dict)  # If results are to use them.
    in_fractions: bool = False  # Of the image's sides, not in pixels.
    format: str = ""
    names_classes: bool = True  # Or else they are called by their numbers.
    lists_classes: bool = True  # So that it says nothing of any other. Or else they were collected.
    lists_images: bool = False  # So that any other image is not in the set.
    annotations: list[Annotation] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    # Of the skipped, those that suggest a misread if they are many.
    rejected: list[Skipped] = field(default_factory=list)
    rejected_boxes: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def declare(self, name: str) -> int:
        """The class's index; a new name is added."""
        if name not in self.classes:
            self.classes.append(name)
        return self.classes.index(name)

    def skip(self, file: File, reason: object) -> None:
        self.skipped.append(Skipped(str(file), str(reason)))

    def reject(self, image: File, reason: object) -> None:
        self.skip(image, reason)
        self.rejected.append(self.skipped[-1])

    def reject_box(self, file: File, position: float, reason: str) -> None:
        self.skip(file, f"{self.position} {position:.0f}: {reason}")
        self.rejected_boxes.append(self.skipped[-1])


def rows_of(
    boxes: Floats,
    classes: Floats | int,
    positions: Floats,
    difficult: Flags | bool = False,
) -> Floats:
    rows = np.empty((len(boxes), 8))
    rows[:, :4], rows[:, CLASS], rows[:, POSITION] = boxes, classes, positions
    rows[:, DIFFICULT], rows[:, CROWD] = difficult, False
    return rows


def as_rows(rows: Iterable[Sequence[float]]) -> Floats:
    return np.array(list(rows), float).reshape(-1, 8)


def corners(xywh: Floats) -> Floats:
    return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:4]])


def enclosing(box: Sequence[float], degrees: float) -> Sequence[float]:
    """The upright box around a turned one. CVAT writes the box as it was before turning."""
    if not degrees or not math.isfinite(degrees):
        return box
    x1, y1, x2, y2 = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = (x2 - x1) * cos + (y2 - y1) * sin, (x2 - x1) * sin + (y2 - y1) * cos
    return (
        (x1 + x2 - width) / 2,
        (y1 + y2 - height) / 2,
        (x1 + x2 + width) / 2,
        (y1 + y2 + height) / 2,
    )


def text_of(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")
