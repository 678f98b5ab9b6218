"""Pascal VOC's lists of each split's images, in `ImageSets/Main`."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from dfpn_core.data.formats.source import split_of_list
from dfpn_core.data.images import IMAGE_SUFFIXES
from dfpn_core.data.records import Split


class _Entry(NamedTuple):
    folders: tuple[str, ...]
    split: Split
    is_specific: bool  # trainval.txt repeats the other two, and places only what they do not.


class SplitLists:
    def __init__(self, files: Sequence[Path]) -> None:
        # A set's folder -> an image's stem -> its entries.
        self._sets: dict[Path, dict[str, list[_Entry]]] = defaultdict(lambda: defaultdict(list))
        for file in files:
            if file.parent.match("ImageSets/Main") and (split := split_of_list(file)):
                self._read(file, split)

    def splits(self, annotation: Path) -> list[Split] | None:
        """The splits that list it; None if no lists apply to its folder."""
        top = next((folder for folder in annotation.parents if folder in self._sets), None)
        if top is None:
            return None
        # Below Annotations/, subfolders tell equal names apart.
        subfolders = annotation.parent.relative_to(top).parts[1:]

        def fit(entry: _Entry) -> tuple[int, bool]:
            same = map(eq, reversed(entry.folders), reversed(subfolders))
            return sum(takewhile(bool, same)), entry.is_specific

        entries = [
            entry
            for entry in self._sets[top][annotation.stem]
            if fit(entry)[0] or not (entry.folders and subfolders)
        ]
        return sorted({entry.split for entry in entries if fit(entry) == max(map(fit, entries))})

    def _read(self, file: Path, split: Split) -> None:
        for line in file.read_text("utf-8-sig", errors="replace").splitlines():
            path = PureWindowsPath(line.strip())
            if stem := path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name:
                entry = _Entry(path.parent.parts, split, file.stem.lower() != "trainval")
                self._sets[file.parents[2]][stem].append(entry)
