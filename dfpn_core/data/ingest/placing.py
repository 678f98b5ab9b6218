"""Making a val split where a source gives none, and keeping half of val for the gate."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from dfpn_core.data.ingest.series import original_stem, photo_of
from dfpn_core.data.records import Record, in_sequence
from dfpn_core.hashing import hash_fraction

# `val` becomes one of the last two if its source has no test split.
Place = Literal["train", "val", "choosing", "judging"]
Places = dict[str, Place]  # By an image's hash.

_VAL_SHARE, _SMALLEST_HALF = 0.2, 0.3
_MANY_FLIGHTS, _HANDFUL = 8, 20
_ENOUGH_PHOTOS = 5  # To hold out whole ones. The tiles of a few mosaics have to be parted.
_LARGEST_HELD_OUT = 0.25  # Of a source's images. A larger flight is too much never to learn.


def place(records: Sequence[Record], earlier: Places) -> tuple[list[Record], Places]:
    """One source's records with their splits and roles, and the places that this had to choose.

    Given splits stay, and so do `earlier` choices.
    """
    train, val, test = ([r for r in records if r.split == s] for s in ("train", "val", "test"))
    places = {key: earlier[key] for r in (*train, *val) if (key := r.image.sha256) in earlier}
    made = [record for record in train if places.get(record.image.sha256, "train") != "train"]
    if not val:
        made = []
        if len(train) > 1:
            _choose(_make_val, train, places)
            made = [record for record in train if places[record.image.sha256] != "train"]
    elif not _is_token(val, len(made)):
        made = []
    held_out = {record.image.sha256 for record in (*val, *made)}
    val, train = [*val, *made], [r for r in train if r.image.sha256 not in held_out]
    places |= {key: "val" for key in held_out if places.get(key) == "train"}

    # A test split without objects may only lack its labels, unless the whole source is background.
    has_test = _has_objects(test) or bool(test and not _has_objects(records))
    if is_halved := not has_test or _is_token(test, len(val)):
        _choose(partial(_halve, {record.group for record in train}), val, places)
    val = [
        replace(r, split="val", judges=is_halved and places[r.image.sha256] == "judging")
        for r in val
    ]
    return [*train, *val, *(replace(r, judges=has_test) for r in test)], places


def _is_token(given: Sequence[Record], instead: int) -> bool:
    """A handful of images must not put many out of their work."""
    return len(given) < min(_HANDFUL, instead / 2)


def _choose(
    rule: Callable[[Sequence[Record], Places], None], records: Sequence[Record], places: Places
) -> None:
    """Apply a rule to one of each image's augmented copies or tiles, and the others follow."""
    photos = {
        r.stem: photo_of(original_stem(r.stem), r.image.width, r.image.height) for r in records
    }
    keeps_photos = len(set(photos.values()) - {None}) >= _ENOUGH_PHOTOS
    copies = defaultdict(list)
    for record in sorted(records, key=lambda r: (r.image.sha256 not in places, r.image.sha256)):
        stem = (keeps_photos and photos[record.stem]) or original_stem(record.stem)
        copies[record.group, record.image.sha256 if stem == record.stem else stem].append(record)
    rule([first for first, *_ in copies.values()], places)
    for first, *others in copies.values():
        for key in (other.image.sha256 for other in others):
            # None moves between train and val.
            if key not in places or (
                places[key] == "val" and places[first.image.sha256] != "train"
            ):
                places[key] = places[first.image.sha256]


def _make_val(records: Sequence[Record], places: Places) -> None:
    """A fifth: whole flights where there are many, and otherwise the end of each."""
    flights = _flights(records, "split")
    is_many, owed = len(flights) >= _MANY_FLIGHTS, 0.0
    lacking = sum(_VAL_SHARE - (places.get(r.image.sha256, "train") != "train") for r in records)
    unplaced = [record for record in records if record.image.sha256 not in places]
    whole = []
    for flight in flights:
        new = [r.image.sha256 for r in flight if r.image.sha256 not in places]
        sides = {places[key] == "train" for r in flight if (key := r.image.sha256) in places}
        if len(sides) == 1:
            held_out = 0 if True in sides else len(new)
        elif not sides and is_many and len(new) <= _LARGEST_HELD_OUT * len(records):
            whole.append(new)
            continue
        else:
            owed += _VAL_SHARE * len(new)
            owed -= (held_out := max(0, min(round(owed), len(new) - (not sides))))
        lacking -= _hold_out(new, held_out, places)
    for new in whole:
        lacking -= _hold_out(new, len(new) if len(new) < 2 * lacking else 0, places)

    # Each side needs an object. What was just placed moves first.
    useful = [r for r in sorted(records, key=_in_order) if _has_objects([r])]
    on_train = {places[record.image.sha256] == "train" for record in useful}
    if len(useful) > 1 and len(on_train) == 1:
        movable = [r for r in sorted(unplaced, key=_in_order) if _has_objects([r])]
        if True in on_train:
            places[(movable or useful)[-1].image.sha256] = "val"
        else:
            places[(movable or useful)[0].image.sha256] = "train"


def _hold_out(images: Sequence[str], last: int, places: Places) -> int:
    places |= dict.fromkeys(images, "train")
    places |= dict.fromkeys(images[len(images) - last :], "val")
    return last


def _halve(trained_flights: set[str], val: Sequence[Record], places: Places) -> None:
    """A model that is lucky on a flight's frames is lucky on its others, so flights stay whole.

    They are cut in the middle if that leaves a half too small, or if they are so few that each
    was cut for val already.
    """
    flights = _flights(val, "judge")
    is_cut = len(flights) < _MANY_FLIGHTS and all(f[0].group in trained_flights for f in flights)
    halves = _halves(flights, places, is_cut)
    sizes = Counter(halves.values())
    if min(sizes["choosing"], sizes["judging"]) < _SMALLEST_HALF * len(val):
        halves = _halves(flights, places, is_cut=True)
    places |= halves


def _halves(flights: Sequence[Sequence[Record]], places: Places, is_cut: bool) -> Places:
    keys = [[record.image.sha256 for record in flight] for flight in flights]
    halves = {k: places[k] for some in keys for k in some if places.get(k, "val") != "val"}
    lead = sum(1 if half == "judging" else -1 for half in halves.values())
    for flight in sorted(keys, key=len, reverse=True):
        new, sides = (
            [k for k in flight if k not in halves],
            {halves.get(k) for k in flight} - {None},
        )
        if is_cut or len(sides) > 1:
            choosing = (len(new) + (lead > 0)) // 2
        else:
            choosing = len(new) if (sides == {"choosing"} if sides else lead > 0) else 0
        halves |= dict.fromkeys(new[:choosing], "choosing")
        halves |= dict.fromkeys(new[choosing:], "judging")
        lead += len(new) - 2 * choosing
    return halves


def _flights(records: Iterable[Record], salt: str) -> list[list[Record]]:
    """Each in its frames' order, and all in an order that follows from their names."""
    flights = defaultdict(list)
    for record in sorted(records, key=_in_order):
        flights[record.group].append(record)
    return [flights[name] for name in sorted(flights, key=lambda name: hash_fraction(salt, name))]


def _in_order(record: Record) -> tuple[list[str | int], str]:
    return in_sequence(record.name), record.image.sha256


def _has_objects(records: Iterable[Record]) -> bool:
    return any(len(record.labels.boxes) for record in records)
