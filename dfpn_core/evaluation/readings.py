"""Which image and which class another program's detection means.

Programs name images by id or by file, and count classes by id, from 0 or from 1. The usual reading
is taken, unless the labels show beyond doubt that another was meant.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.records import Floats, Integers, Record
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError
from dfpn_core.geometry import ious_of
from dfpn_core.writers import image_id

SHARED_NAMES = "Images of this split share names, so result files cannot tell them apart."
_IMAGES_TRIED, _BOXES_TRIED = 200, 50
_BEYOND_DOUBT, _FEWEST_HITS = 4, 3  # Times as many boxes that agree with a label; and how many.
_FEWEST_MISSES, _BY_CHANCE = 8, 0.02
_NO_ROWS = np.empty((0, 6))


class Results(NamedTuple):
    path: Path
    rows: dict[str, Floats]  # What an image is called -> x1, y1, x2, y2, score and category.
    by_name: bool  # Images go by their files' names, as against ids.
    is_yolo: bool  # Boxes are in fractions, and classes count from 0.


def interpreted(
    results: Results,
    dataset: Dataset,
    records: Sequence[Record],
    left_out: Collection[str],
    on_note: Callable[[str], None],
) -> list[Detections]:
    namings = _namings(results, dataset, records, left_out)
    numberings = _numberings(results, dataset, records)
    tables = {how: _tables(results, names, records) for how, names in namings.items()}
    pairs = {how: _overlaps(own, records) for how, own in tables.items()}
    hits = {
        (naming, numbering): int((np.take(ids, pairs[naming][1]) == pairs[naming][0]).sum())
        for naming, (numbering, ids) in product(namings, numberings.items())
    }
    chosen = usual = next(iter(hits))
    best = max(hits, key=hits.__getitem__)
    if hits[best] >= max(_FEWEST_HITS, _BEYOND_DOUBT * hits[usual]):
        chosen = best
    naming, numbering = chosen
    if chosen != usual or numbering != next(iter(_all_numberings(results, dataset, records))):
        on_note(f"In {results.path}, images go by {naming}, and classes {numbering}.")
    overlapping = len(pairs[naming][0])
    if overlapping < _BY_CHANCE * _most_overlaps(tables[naming], records):
        on_note(
            f"Hardly any box in {results.path} lies on a label. Check that they are for these "
            "images, and are x, y, width and height in pixels."
        )
    elif overlapping >= _FEWEST_MISSES and overlapping > _BEYOND_DOUBT**2 * hits[chosen]:
        raise UserError(
            f"The boxes in {results.path} lie on labels, but hardly ever of their own class. Give "
            f"them these categories: {_listed(numberings[numbering], dataset)}."
        )
    else:
        for text in _confusions(*pairs[naming], numberings[numbering], dataset):
            on_note(f"In {results.path}, {text}. Check how its classes are numbered.")
    order = np.argsort(ids := numberings[numbering])
    return [
        Detections(
            t[:, :4], t[:, 4], order[np.searchsorted(ids, t[:, 5], sorter=order)], dataset.classes
        )
        for t in tables[naming]
    ]


def _namings(
    results: Results, dataset: Dataset, records: Sequence[Record], left_out: Collection[str]
) -> dict[str, list[str]]:
    """The ways to call the records under which every result is for a known image, usual first."""
    given, stems = results.rows.keys(), [record.stem for record in records]
    namings = {
        "the source's ids": [str(record.source_id) for record in records],
        "their file names": stems,
        "the numbers that name their files": [str(image_id(stem)) for stem in stems],
    }
    if results.by_name:
        namings = dict(reversed(namings.items()))
    usable = {how: names for how, names in namings.items() if len(set(names)) == len(names)}
    if not usable:
        raise UserError(SHARED_NAMES)
    elsewhere = {*left_out, *(record.stem for record in dataset.records)}
    elsewhere |= {str(image_id(stem)) for stem in elsewhere}
    known = {how: len(given & set(names)) for how, names in usable.items()}
    possible = {
        how: names
        for how, names in usable.items()
        if known[how] == max(known.values()) >= bool(given) and given <= {*names, *elsewhere}
    }
    if not possible:
        strangers = given - {*usable[max(known, key=known.__getitem__)], *elsewhere}
        raise UserError(
            f"{results.path} has detections for '{min(strangers or given)}', which is not in this "
            "split. Name images by the source's ids or their file names without the suffix, and "
            "check --split."
        )
    return possible


def _all_numberings(
    results: Results, dataset: Dataset, records: Sequence[Record]
) -> dict[str, list[int]]:
    count = len(dataset.classes)
    from_zero = {"count from 0": list(range(count))}
    return (from_zero if results.is_yolo else {}) | {
        "have the source's ids": list(dataset.ids_in(records[0].split)),
        "have the ids of the source's other splits": list(dataset.class_ids),
        **from_zero,
        "count from 1": list(range(1, count + 1)),
    }


def _numberings(
    results: Results, dataset: Dataset, records: Sequence[Record]
) -> dict[str, list[int]]:
    """The ways to number the classes that have every category which is used, usual first."""
    used = set(np.unique(np.concatenate([[], *(t[:, 5] for t in results.rows.values())])).tolist())
    ways = _all_numberings(results, dataset, records)
    if possible := {how: ids for how, ids in ways.items() if used <= set(ids)}:
        return possible
    listed = _listed(next(iter(ways.values())), dataset)
    raise UserError(f"{results.path} must hold only these categories: {listed}.")


def _listed(ids: Sequence[int], dataset: Dataset) -> str:
    return ", ".join(f"{id_} {name}" for id_, name in zip(ids, dataset.classes, strict=True))


def _tables(results: Results, names: Sequence[str], records: Sequence[Record]) -> list[Floats]:
    tables = [results.rows.get(name, _NO_ROWS) for name in names]
    if not results.is_yolo:
        return tables
    sizes = ((*(record.image.width, record.image.height) * 2, 1, 1) for record in records)
    return [table * size for table, size in zip(tables, sizes, strict=True)]


def _confusions(
    categories: Floats, classes: Integers, ids: list[int], dataset: Dataset
) -> Iterator[str]:
    for label, id_ in enumerate(ids):
        met = np.bincount(classes[categories == id_], minlength=len(ids))
        if met.max() >= max(_FEWEST_MISSES, _BEYOND_DOUBT**2 * met[label]):
            other = dataset.classes[met.argmax()]
            yield f"category {id_} ({dataset.classes[label]}) nearly always lies on a {other}"


def _most_overlaps(tables: Sequence[Floats], records: Sequence[Record]) -> int:
    step = len(records) // _IMAGES_TRIED + 1
    pairs = zip(tables[::step], records[::step], strict=True)
    return sum(min(len(table), len(r.labels.boxes), _BOXES_TRIED) for table, r in pairs)


def _overlaps(tables: Sequence[Floats], records: Sequence[Record]) -> tuple[Floats, Integers]:
    """For some labels that a good detection lies on: the best one's category, and their class."""
    categories, classes = [np.empty(0)], [np.empty(0, np.int64)]
    step = len(records) // _IMAGES_TRIED + 1
    for table, record in zip(tables[::step], records[::step], strict=True):
        best, truth = table[(-table[:, 4]).argsort()[:_BOXES_TRIED]], record.labels.boxes
        if len(best) and len(truth):
            lies_on = ious_of(truth, best[:, :4]) >= 0.5
            is_found = lies_on.any(axis=1)
            categories.append(best[lies_on.argmax(axis=1)[is_found], 5])
            classes.append(record.labels.classes[is_found])
    return np.concatenate(categories), np.concatenate(classes)
