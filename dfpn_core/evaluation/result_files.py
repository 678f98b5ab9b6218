"""A split's detections as other programs exchange them: COCO results, or a text file an image."""

import codecs
import re
from collections.abc import Callable, Collection, Sequence
from itertools import chain, pairwise
from operator import attrgetter
from pathlib import Path, PureWindowsPath

import msgspec
import numpy as np

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.formats import visdrone, yolo_rows
from dfpn_core.data.formats.source import corners
from dfpn_core.data.formats.tables import first_lines, read_tables
from dfpn_core.data.listing import File, composed, list_folder
from dfpn_core.data.records import Record
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError
from dfpn_core.evaluation.readings import SHARED_NAMES, Results, interpreted
from dfpn_core.location import Location
from dfpn_core.writers import ImageResult, image_ids, writing_results

_FRACTIONS = re.compile(rb"\d+(\s+0\.\d+){4}")


class _CocoResult(msgspec.Struct, gc=False):
    """There may be millions, so the collector is spared looking at them."""

    image_id: int | str
    category_id: float
    bbox: tuple[float, float, float, float]
    score: float
    file_name: str | None = None
    category_name: str | None = None


def read_detections(
    path: Path,
    dataset: Dataset,
    records: Sequence[Record],
    left_out: Collection[str] = (),
    on_note: Callable[[str], None] = lambda text: None,
) -> list[Detections]:
    """Each record's detections. Those on the stems that ingest has `left_out` are dropped."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give COCO results, or a folder of text files.")
    results = (
        _from_folder(path, dataset)
        if path.is_dir()
        else _from_coco(path, dataset.classes, dataset.ids_in(records[0].split))
    )
    if not all(np.isfinite(table).all() for table in results.rows.values()):
        raise UserError(f"{path} must hold finite numbers.")
    return interpreted(results, dataset, records, left_out, on_note)


def write_detections(
    folder: Location, dataset: Dataset, records: Sequence[Record], found: Sequence[Detections]
) -> None:
    if len(set(stems := [record.stem for record in records])) < len(records):
        raise UserError(SHARED_NAMES)
    with writing_results(folder, ["coco", "visdrone"], dataset.ids_in(records[0].split)) as write:
        for record, detections, own in zip(records, found, image_ids(stems), strict=True):
            image = own if record.source_id is None else record.source_id
            write(ImageResult(record.name, record.stem, detections, source_id=image))


def _from_folder(folder: Path, dataset: Dataset) -> Results:
    files = [file for file in list_folder(folder).files if file.suffix == ".txt"]
    files = [file for file in files if file.name != "classes.txt"]
    if not files:
        raise UserError(f"{folder} holds no VisDrone or YOLO result files (one NAME.txt an image).")
    if len({file.stem for file in files}) < len(files):
        raise UserError(
            f"{folder} holds several result files for one image. Give one run's folder."
        )
    lines = [own[0] for own in first_lines(files, File.read)]
    is_yolo = any(
        b"," not in line and (len(line.split()) != 8 or _FRACTIONS.match(line)) for line in lines
    )
    results = Results(folder, {}, by_name=True, is_yolo=is_yolo)
    if is_yolo:
        for table, scores in yolo_rows.read_results(files, File.read):
            rows = np.column_stack([yolo_rows.boxes_in(table), scores, table.values[:, 0]])
            results.rows.update(
                zip((f.stem for f in table.files), table.by_file(rows), strict=True)
            )
        return results
    is_visdrone = dataset.classes == visdrone.CLASSES
    unscored = (visdrone.IGNORED_REGION, visdrone.OTHERS) if is_visdrone else ()
    for table in read_tables(files, File.read, visdrone.ROWS):
        rows = np.hstack([corners(table.values), table.values[:, 4:6]])
        own = table.by_file(rows, ~np.isin(table.values[:, visdrone.CATEGORY], unscored))
        results.rows.update(zip((file.stem for file in table.files), own, strict=True))
    return results


def _from_coco(file: Path, classes: Sequence[str], ids: Sequence[int]) -> Results:
    try:
        results = msgspec.json.decode(
            file.read_bytes().removeprefix(codecs.BOM_UTF8), type=list[_CocoResult]
        )
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise UserError(
            f"{file} is not COCO results, a UTF-8 list of image_id, category_id, bbox and score: "
            f"{error}."
        ) from error
    columns = (
        np.fromiter(values, float, count * len(results)).reshape(-1, count)
        for count, values in (
            (4, chain.from_iterable(map(attrgetter("bbox"), results))),
            (1, map(attrgetter("score"), results)),
            (1, map(attrgetter("category_id"), results)),
        )
    )
    table = np.hstack(list(columns))
    table[:, 2:4] += table[:, :2]
    by_class = dict[str | None, int](zip(classes, ids, strict=True))
    if all(one.category_name in by_class for one in results):  # As SAHI writes them.
        table[:, 5] = [by_class[one.category_name] for one in results]
    images = [one.image_id for one in results]
    if by_name := bool(results) and all(one.file_name for one in results):
        files = dict.fromkeys(str(one.file_name) for one in results)
        stems = {name: composed(PureWindowsPath(name).stem) for name in files}
        if by_name := len(set(stems.values())) == len(stems):
            images = [stems[str(one.file_name)] for one in results]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(images))}
    owners = np.array(list(map(numbers.__getitem__, images)))
    order = owners.argsort(kind="stable")
    table, starts = table[order], np.searchsorted(owners[order], range(len(numbers) + 1))
    rows = {str(name): table[a:b] for name, (a, b) in zip(numbers, pairwise(starts), strict=True)}
    return Results(file, rows, by_name, is_yolo=False)
