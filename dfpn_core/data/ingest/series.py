"""What images' names and capture times say about the flights that they are from."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import TypeVar

Key = TypeVar("Key")

_DIGITS = re.compile("([0-9]+)")
_TIME = re.compile(r"(?<!\d)(20\d\d)\D?([01]\d)\D?([0-3]\d)\D{0,4}(\d\d)\D?(\d\d)\D?(\d\d)")
# Roboflow turns NAME.jpg into NAME_jpg.rf.HASH.jpg, once for each augmented copy.
_EXPORT_MARK = re.compile(r"(_[A-Za-z]{3,4})?\.rf\.[0-9A-Za-z]+$")
_UPLOAD_MARK = re.compile("[0-9a-f]{8}-(?=.)")  # Label Studio's, which is new for each file.
_SPLIT_WORD = re.compile("(?<![a-z])(train(ing|val)?|val(id(ation)?)?|test(ing)?)(?![a-z])", re.I)
# What cameras and tools put before the counter, whatever the flight.
_ANY_CAMERAS = re.compile("(dji|dsc[fn]?|gopr|g|irx?|max|p|im(g|age)?|photo|pic(ture)?|)", re.I)
_BREAK_S = 600  # A longer pause between photos is a landing.
_BLOCKS, _SHORTEST_BLOCK, _LONGEST_BLOCK = 20, 3, 25
TILE = re.compile(
    r"(.+?)[-_ ]+(tile[-_ ]?\d.*|x[-_]?\d.*y[-_]?\d.*|r(ow)?[-_]?\d+[-_ ]*c(ol)?[-_]?\d+)", re.I
)
_SLICE = re.compile(r"(.+)_([0-9]+)_([0-9]+)_([0-9]+)_([0-9]+)")  # SAHI's, by its corners.


def photo_of(stem: str, width: int, height: int) -> str | None:
    """If an image of this name and size is a tile."""
    if corners := _SLICE.fullmatch(stem):
        x1, y1, x2, y2 = map(int, corners.groups()[1:])
        if (x2 - x1, y2 - y1) == (width, height):
            return corners[1]
    return tile[1] if (tile := TILE.fullmatch(stem)) else None


def original_stem(stem: str) -> str:
    """The same for all of an export's augmented copies of one image."""
    return _EXPORT_MARK.sub("", stem)


def unmarked(stems: Sequence[str]) -> list[str]:
    """Without what labelling tools have added."""
    marks = {found[0] for stem in stems if (found := _UPLOAD_MARK.match(stem))}
    is_uploaded = len(marks) > len(stems) / 2 > 1
    return [original_stem(s[9:] if is_uploaded and _UPLOAD_MARK.match(s) else s) for s in stems]


def series_of(stems: Collection[str]) -> dict[str, str]:
    """The video, flight or photo of each stem that has one in its name, before a counter."""
    alike = defaultdict(list)
    for stem in set(stems):
        parts = _DIGITS.split(_SPLIT_WORD.sub("", stem))
        if len(parts) > 1:
            alike[tuple(parts[::2])].append((stem, parts))
    found: dict[str, str] = {}
    for names in alike.values():
        if len(names) > 1:
            found.update(_divided(names, field=1, is_divided=False))
    found = {stem: name for stem, name in found.items() if not _ANY_CAMERAS.fullmatch(name)}
    # One word before every counter may name a flight, but as well a set of many.
    lone = set(found.values())
    return {} if len(lone) == 1 and not _DIGITS.search(lone.pop()) else found


def _divided(
    names: list[tuple[str, list[str]]], field: int, is_divided: bool
) -> Iterator[tuple[str, str]]:
    """Divide names that agree before `field` by each number that most of them share with another.

    A counter that repeats is a tile's place or begins again, so after one division it ends this.
    """
    by_value = defaultdict(list)
    for name in names:
        by_value[name[1][field]].append(name)
    first = names[0][1]
    is_shared = 2 * sum(len(some) for some in by_value.values() if len(some) > 1) >= len(names)
    repeats = max(Counter(parts[-2] for _, parts in names).values()) > 1
    if field < len(first) - 2 and is_shared and not (is_divided and repeats):
        for some in by_value.values():
            yield from _divided(some, field + 2, is_divided or len(by_value) > 1)
    else:
        series = "".join(first[: field - 1] if field > 1 else first[:1]).strip("-_. ")
        yield from ((stem, series) for stem, _ in names)


def times_in(stems: Collection[str]) -> dict[str, float]:
    """In seconds, from names such as DJI_20240517103045_0001."""
    stated = {stem: found.groups() for stem in stems if (found := _TIME.search(stem))}
    try:
        return {
            stem: datetime.fromisoformat("{}-{}-{}T{}:{}:{}Z".format(*parts)).timestamp()
            for stem, parts in stated.items()
        }
    except ValueError:  # A date and a counter.
        return {}


def flights_by_time(times: Mapping[Key, float]) -> dict[Key, str]:
    if len(set(times.values())) < 2:  # An export's stamp, or a camera's unset clock.
        return {}
    flights, name, last = {}, "", -math.inf
    for key in sorted(times, key=times.__getitem__):
        if times[key] - last > _BREAK_S:
            name = f"{datetime.fromtimestamp(times[key], UTC):%Y-%m-%d %H:%M}"
        flights[key], last = name, times[key]
    return flights


def block_length(images: int) -> int:
    """How many neighbours in name order stand for a flight where nothing tells of one."""
    return min(max(math.ceil(images / _BLOCKS), _SHORTEST_BLOCK), _LONGEST_BLOCK)
