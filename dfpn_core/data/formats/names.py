"""What the names of folders and files say: a split, a kind of content, or a flight."""

import functools
import re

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
_SPLIT_NAME = re.compile(
    rf"(?P<prefix>.*[^a-z])?(?P<word>{'|'.join(_SPLIT_WORDS)})"
    r"[-_ ]?((dev)?\d*|challenge|set|data|images?|labels?|annotations?|sequences)"
)
# Folders that sort a set's files by kind, in the layouts of the formats and of labelling tools.
_KIND_NAME = re.compile(
    r"(jpeg|png)?images?|imgs?|photos|frames|labels?|annotations?|annots?|xmls?|txts?|"
    r"data|default|obj|obj_default_data|export|vocdevkit|voc\d{4}"
)


@functools.lru_cache(2**16)
def split_of(path: str, source_name: str = "") -> Split | None:
    """The split that the last such part of `path` names, or else the source's own name."""
    for part in reversed(path.lower().split("/")):
        if name := _SPLIT_NAME.fullmatch(part):
            return _SPLIT_WORDS[name["word"]]
    # A whole source may well be called drone_test, so its own name must be plainer.
    name = _SPLIT_NAME.fullmatch(re.sub(r"^visdrone\d*-det-", "", source_name.lower()))
    return _SPLIT_WORDS[name["word"]] if name and not name["prefix"] else None


@functools.lru_cache(2**16)
def essence(folder: str) -> tuple[str, ...]:
    """The parts of `folder` that images and their labels have in common."""
    return tuple(
        p for p in folder.split("/") if p.strip(".") and not _KIND_NAME.fullmatch(p.lower())
    )


@functools.lru_cache(2**16)
def flight_of(folder: str) -> str:
    """The parts of `folder` that name neither a kind nor a split; empty if there are none."""
    return "/".join(part for part in essence(folder) if not split_of(part))
