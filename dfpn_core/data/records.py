"""What a dataset knows about one image."""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)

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


class StoredImage(NamedTuple):
    """An image's identity and size, and where its bytes lie."""

    sha256: str
    width: int
    height: int
    shard: str
    row_group: int
    row: int


@dataclass(frozen=True, slots=True)
class Record:
    name: str  # The source's file name, without folders.
    split: Split
    group: str  # The sequence or flight.
    image: StoredImage
    labels: Labels

    @property
    def stem(self) -> str:
        """The name that survives re-encoding."""
        return PurePath(self.name).stem
