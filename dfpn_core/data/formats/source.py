"""What a format's reader is given, and what it hands to ingest."""

import codecs
import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.listing import File, Listing
from dfpn_core.data.records import Flags, Floats, Split
from dfpn_core.errors import UserError

# The columns of an annotation's rows, after x1, y1, x2, y2. The position is where the file says so.
CLASS, DIFFICULT, CROWD, POSITION = range(4, 8)
REGION = -1  # The class of a region to ignore.
NO_ROWS = np.empty((0, 8))
_REGION_NAMES = "dontcare", "__ignore__"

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
    # The ids of each split whose own file numbers the classes.
    ids_by_split: dict[Split, dict[str, int]] = field(default_factory=dict)
    place_in_splits: Callable[["Source"], None] | None = None  # If lists give the splits.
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

    def collect_classes(self, listed: Iterable[str], used: Iterable[str]) -> dict[str, int]:
        """For formats that call classes by name. Returns each name's class, or REGION."""
        names = {*(listed := set(listed)), *used}
        self.lists_classes = bool(listed)
        self.classes = sorted(name for name in names if name.lower() not in _REGION_NAMES)
        return dict.fromkeys(names, REGION) | {name: n for n, name in enumerate(self.classes)}

    def skip(self, file: File, reason: object) -> None:
        self.skipped.append(Skipped(str(file), str(reason)))

    def reject(self, image: File, reason: object) -> None:
        self.skip(image, reason)
        self.rejected.append(self.skipped[-1])

    def reject_unreadable(self, files: Mapping[File, object], kind: str, images: Images) -> None:
        """Label files, each with its flaw. Their images must not pass for background."""
        for file, flaw in files.items():
            self.skip(file, f"not readable as {kind}: {flaw}")
        for file, image in images.pair(files, lambda file, reason: None):
            self.reject(image, f"its annotation {file.name} is not readable: {files[file]}")

    def reject_box(self, file: File, position: float, reason: str) -> None:
        self.skip(file, f"{self.position} {position:.0f}: {reason}")
        self.rejected_boxes.append(self.skipped[-1])


class Reader(Protocol):
    """A label format. Each is a module with these three names."""

    LAYOUT: str  # For the message about a source that has none.

    def label_files(self, listing: Listing, images: Images, read: Read) -> list[File]:
        """Those that are in this format; none if the source does not use it."""

    def read_labels(
        self, files: list[File], listing: Listing, images: Images, read: Read
    ) -> Source: ...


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


def turned_by_unknown_unit(file: File) -> UserError:
    return UserError(
        f"The boxes in {file} have an angle, which may be in degrees or radians and cannot be "
        "dropped. Export them by their four corners, as DOTA or YOLO's oriented boxes are."
    )


def around(points: Sequence[float]) -> list[float]:
    """The upright box around an outline of x, y, x, y and so on."""
    if len(points) < 4 or len(points) % 2 or not all(map(math.isfinite, points)):
        return [math.nan] * 4
    return [end(points[axis::2]) for end in (min, max) for axis in (0, 1)]


def text_of(file: File, read: Read) -> str:
    require_utf8(file, content := read(file))
    return content.decode("utf-8-sig")


def require_utf8(file: File, content: bytes) -> None:
    """Other encodings cannot be told apart, and a guess may merge two classes."""
    try:
        if not content.isascii():
            parts = (content[start : start + 2**20] for start in range(0, len(content), 2**20))
            deque(codecs.iterdecode(parts, "utf-8"), maxlen=0)
        if b"\0" not in content:
            return
    except UnicodeDecodeError:
        pass
    raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8, or restore it if it is damaged.")
