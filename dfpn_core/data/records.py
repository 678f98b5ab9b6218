"""What a dataset knows about one image."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)

UNKNOWN_FLIGHT = "block"  # With a number, the group of neighbours whose flight is not known.

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True, slots=True)
class Labels:
    """N objects and M ignored regions, as `xyxy` in the image's own pixels."""

    boxes: Floats  # (N, 4)
    classes: Integers  # (N,), indices into the dataset's class names
    difficult: Flags  # (N,)
    crowd: Flags  # (N,), one box around many objects of its class
    ignored: Floats  # (M, 4)
    undeclared: Integers  # The classes that its source does not label, so they may be anywhere.


class StoredImage(NamedTuple):
    """An image's identity and size, and where its bytes lie."""

    sha256: str
    width: int
    height: int
    shard: str
    row_group: int
    row: int

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def place(self) -> tuple[str, int, int]:
        """Sorted by this, images are read with each row group once."""
        return self.shard, self.row_group, self.row


@dataclass(frozen=True, slots=True)
class Record:
    name: str  # The source's file name, without folders.
    split: Split
    group: str  # The sequence or flight.
    image: StoredImage
    labels: Labels
    source_id: int | str | None = None  # What the source's own files call it, as COCO's do.
    source: str = ""  # The name of its source, or of its site within one.
    judges: bool = False  # It is kept for the gate, and chooses nothing.

    @property
    def stem(self) -> str:
        """The name that survives re-encoding."""
        return self.name.rpartition(".")[0] or self.name

    @property
    def boxes_in_fractions(self) -> Floats:
        return self.labels.boxes / ((self.image.width, self.image.height) * 2)

    @property
    def flight(self) -> tuple[str, str]:
        """Two sources may give one name to different flights."""
        return self.source, self.group

    @property
    def has_known_flight(self) -> bool:
        return is_flight(self.group)


def is_flight(group: str) -> bool:
    return not re.fullmatch(f"(.*/)?{UNKNOWN_FLIGHT} [0-9]+", group)


def in_sequence(name: str) -> list[str | int]:
    """A sort key that puts frame 9 before frame 10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split("([0-9]+)", name))]
