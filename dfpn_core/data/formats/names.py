"""What the names of folders and files say: a split, a kind of content, or a flight."""

import functools
import re
from collections import Counter
from collections.abc import Iterable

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
    rf"(visdrone\d*-(det|vid|mot)-|(?P<prefix>.*[^a-z]))?(?P<word>{'|'.join(_SPLIT_WORDS)})"
    r"[-_ ]?((dev)?\d*|challenge|set|data)"
)
# Folders that sort a set's files by kind, in the layouts of the formats and of labelling tools.
_KIND_FOLDER = re.compile(
    r"(jpeg|png)images|frames|annots?|xmls?|txts?|data|default|obj|obj_default_data|export|"
    r"vocdevkit|voc\d{4}|label(txt|me)|annfiles|jsons?"
)
_KIND_WORD = re.compile(
    r"(^|[-_ ])(images?|imgs?|photos|pictures|labels?|annotations?)(?=$|[-_ ])", re.I
)


class Folders:
    """The folders of one source, since a name is read in the light of the others."""

    def __init__(self, source_name: str, folders: Iterable[str]) -> None:
        names = (
            _SPLIT_FOLDER.fullmatch(part.lower())
            for folder in folders
            for part in meaningful_parts(folder)
        )
        splits = {(name["prefix"], _SPLIT_WORDS[name["word"]]) for name in names if name}
        # fleet_test is a split beside fleet_train. Alone, field_test is a flight.
        uses = Counter(prefix for prefix, _ in splits)
        self._prefixes = {None, *(prefix for prefix, count in uses.items() if count > 1)}
        self.split = functools.cache(self._split)
        self.flight = functools.cache(self._flight)
        self.scope = functools.cache(self._scope)
        self.whole_split = self.split(source_name)

    def _split(self, folder: str) -> Split | None:
        """The split that the last such part of `folder` names."""
        for part in reversed(meaningful_parts(folder)):
            name = _SPLIT_FOLDER.fullmatch(part.lower())
            if name and name["prefix"] in self._prefixes:
                return _SPLIT_WORDS[name["word"]]
        return None

    def _flight(self, folder: str) -> tuple[str, ...]:
        """The parts of `folder` that name neither a kind nor a split."""
        return tuple(part for part in meaningful_parts(folder) if not self.split(part))

    def _scope(self, folder: str) -> tuple[str, ...]:
        """The parts of `folder` before the split that it names; none if it names none."""
        parts = meaningful_parts(folder)
        for depth, part in enumerate(parts):
            if self.split(part) and (name := _SPLIT_FOLDER.fullmatch(part.lower())):
                prefix = part[: len(name["prefix"] or "")].strip("-_. ")
                return (*parts[:depth], *filter(None, [prefix]))
        return ()


def split_of_file(stem: str) -> Split | None:
    """The one split that a list's or a COCO file's name has a word for."""
    splits = {_SPLIT_WORDS.get(word) for word in re.findall("[a-z]+", stem.lower())} - {None}
    return splits.pop() if len(splits) == 1 else None


def is_split_word(stem: str) -> bool:
    return stem.lower() in _SPLIT_WORDS


@functools.lru_cache(2**16)
def meaningful_parts(folder: str) -> tuple[str, ...]:
    """What the folders of images and of their labels have in common."""
    parts = (part for part in folder.split("/") if not _KIND_FOLDER.fullmatch(part.lower()))
    return tuple(filter(None, (_KIND_WORD.sub("", part).strip("-_ .") for part in parts)))
