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
# Such as val, val2017, val_images and VisDrone2019-DET-test-dev; not "May test flight".
_SPLIT_FOLDER = re.compile(
    rf"(?P<prefix>.*[^a-z])?(?P<word>{'|'.join(_SPLIT_WORDS)})"
    r"[-_ ]?(\d*|dev|challenge|set|data|images?|labels?|annotations?)"
)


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
    """The split that the nearest folder from `file` up to `root` names."""
    for folder in reversed(file.relative_to(root).parts[:-1]):
        if name := _SPLIT_FOLDER.fullmatch(folder.lower()):
            return _SPLIT_WORDS[name["word"]]
    # A whole source may well be called drone_test, so its own name must be plainer.
    name = _SPLIT_FOLDER.fullmatch(re.sub(r"^visdrone\d*-det-", "", root.absolute().name.lower()))
    return _SPLIT_WORDS[name["word"]] if name and not name["prefix"] else None


def split_of_list(file: Path) -> Split | None:
    """The split that a list of images, such as `val.txt`, names."""
    return _SPLIT_WORDS.get(file.stem.lower())
