"""A split's detections as other programs exchange them: VisDrone result files or COCO results."""

import codecs
from collections.abc import Sequence
from itertools import chain, pairwise
from pathlib import Path

import msgspec
import numpy as np

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.formats import visdrone
from dfpn_core.data.formats.source import corners
from dfpn_core.data.formats.tables import read_tables
from dfpn_core.data.listing import File, list_folder
from dfpn_core.data.records import Floats, Record
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError
from dfpn_core.location import Location
from dfpn_core.writers import Result, image_id, writing_results

# What an image is called -> its rows of x, y, w, h, score and category.
_Rows = dict[str, Floats]
_SHARED_NAMES = "Images of this split share names, so result files cannot tell them apart."


class _CocoResult(msgspec.Struct, gc=False):
    """There may be millions, so the collector is spared looking at them."""

    image_id: int | str
    category_id: float
    bbox: tuple[float, float, float, float]
    score: float


def read_detections(path: Path, dataset: Dataset, records: Sequence[Record]) -> list[Detections]:
    """Each record's detections. Images go by their source's ids or their stems."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give VisDrone result files' folder or COCO JSON.")
    rows = _visdrone_rows(path, dataset) if path.is_dir() else _coco_rows(path)
    namings = (
        [str(record.source_id) for record in records],
        [record.stem for record in records],
        [str(image_id(record.stem)) for record in records],
    )
    names = max(namings, key=lambda naming: (len(rows.keys() & set(naming)), len(set(naming))))
    if len(set(names)) < len(records):
        raise UserError(_SHARED_NAMES)
    strangers = rows.keys() - {*names, *(record.stem for record in dataset.records)}
    if strangers or (rows and rows.keys().isdisjoint(names)):
        raise UserError(
            f"{path} has detections for '{min(strangers or rows)}', which is not in this split. "
            "Name images by the source's ids or their file names without the suffix, and check "
            "--split."
        )
    labels = {id_: label for label, id_ in enumerate(dataset.class_ids)}
    used = np.unique(np.concatenate([[], *(table[:, 5] for table in rows.values())]))
    if not all(np.isfinite(table).all() for table in rows.values()) or set(used) - labels.keys():
        numbering = ", ".join(f"{id_} {dataset.classes[label]}" for id_, label in labels.items())
        raise UserError(f"{path} must hold finite numbers and only these categories: {numbering}.")
    used_labels = np.array([labels[id_] for id_ in used], np.int64)
    tables = (rows.get(name, np.empty((0, 6))) for name in names)
    return [
        Detections(
            corners(t), t[:, 4], used_labels[np.searchsorted(used, t[:, 5])], dataset.classes
        )
        for t in tables
    ]


def write_detections(
    folder: Location, dataset: Dataset, records: Sequence[Record], found: Sequence[Detections]
) -> None:
    if len({record.stem for record in records}) < len(records):
        raise UserError(_SHARED_NAMES)
    with writing_results(folder, ["coco", "visdrone"], dataset.class_ids) as write:
        for record, detections in zip(records, found, strict=True):
            write(Result(record.name, record.stem, detections, source_id=record.source_id))


def _visdrone_rows(folder: Path, dataset: Dataset) -> _Rows:
    files = [file for file in list_folder(folder).files if file.suffix == ".txt"]
    if not files:
        raise UserError(f"{folder} holds no VisDrone result files (one NAME.txt an image).")
    if len({file.stem for file in files}) < len(files):
        raise UserError(
            f"{folder} holds several result files for one image. Give one run's folder."
        )
    is_visdrone = dataset.classes == visdrone.CLASSES
    unscored = (visdrone.IGNORED_REGION, visdrone.OTHERS) if is_visdrone else ()
    rows: _Rows = {}
    for table in read_tables(files, File.read, visdrone.ROWS):
        scored = ~np.isin(table.values[:, visdrone.CATEGORY], unscored)
        stems = (file.stem for file in table.files)
        rows |= zip(stems, table.by_file(table.values[:, :6], scored), strict=True)
    return rows


def _coco_rows(file: Path) -> _Rows:
    try:
        results = msgspec.json.decode(
            file.read_bytes().removeprefix(codecs.BOM_UTF8), type=list[_CocoResult]
        )
    except msgspec.DecodeError as error:
        raise UserError(
            f"{file} is not COCO results, a list of image_id, category_id, bbox and score: {error}."
        ) from error
    values = chain.from_iterable((*one.bbox, one.score, one.category_id) for one in results)
    table = np.fromiter(values, float, 6 * len(results)).reshape(-1, 6)
    images = [one.image_id for one in results]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(images))}
    owners = np.array(list(map(numbers.__getitem__, images)))
    order = owners.argsort(kind="stable")
    table, starts = table[order], np.searchsorted(owners[order], range(len(numbers) + 1))
    return {str(name): table[a:b] for name, (a, b) in zip(numbers, pairwise(starts), strict=True)}
