"""What a format's reader hands to ingest."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from dfpn_core.data.records import Split

_SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


class Skipped(NamedTuple):
    """Something that ingest left out."""

    file: str
    reason: str


class SourceBox(NamedTuple):
    box: tuple[float, float, float, float]
    label: str | None  # None marks an ignored region.
    position: str  # Where the annotation file says so, such as "line 3".
    difficult: bool = False


@dataclass(frozen=True, slots=True)
class SourceImage:
    file: Path
    annotation: Path
    split: Split | None
    group: str
    boxes: list[SourceBox]
    stated_size: tuple[float, float] | None = None


@dataclass
class Source:
    classes: list[str] = field(default_factory=list)
    images: list[SourceImage] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def split_of_folder(file: Path, root: Path) -> Split | None:
    """The split that the nearest folder between `file` and `root` names, as in `val2017`."""
    for folder in reversed(file.relative_to(root).parts[:-1]):
        for word in reversed(re.findall("[a-z]+", folder.lower())):
            if word in _SPLIT_WORDS:
                return _SPLIT_WORDS[word]
    return None


def split_of_list(file: Path) -> Split | None:
    """The split that a list of images, such as `val.txt`, names."""
    return _SPLIT_WORDS.get(file.stem.lower())
