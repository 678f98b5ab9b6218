"""Detections that another program wrote: VisDrone result files, or COCO results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from pydantic import FiniteFloat, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.formats import visdrone
from dfpn_core.data.records import Record
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError
from dfpn_core.files import visible_files

# An image's stem, and x1, y1, x2, y2, score and category.
_Row = tuple[str, tuple[float, ...]]


class _CocoResult(TypedDict):
    image_id: str | int
    category_id: int
    bbox: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    score: FiniteFloat


def read_detections(path: Path, dataset: Dataset, records: Sequence[Record]) -> list[Detections]:
    """Each record's detections. Images go by their stems; categories count classes from 1."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Give VisDrone result files' folder or COCO JSON.")
    rows: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    for stem, row in _visdrone_rows(path, dataset.classes) if path.is_dir() else _coco_rows(path):
        rows[stem].append(row)

    stems = {record.stem for record in records}
    if len(stems) < len(records):
        raise UserError("Images of this split share names, so result files cannot tell them apart.")
    strangers = rows.keys() - {record.stem for record in dataset.records}
    if strangers or (rows and not stems & rows.keys()):
        raise UserError(
            f"{path} has detections for '{min(strangers or rows)}', which is not in this split. "
            "Name images by their file names without the suffix, and check --split."
        )
    return [_detections(rows[record.stem], dataset.classes, path) for record in records]


def _visdrone_rows(folder: Path, classes: tuple[str, ...]) -> Iterator[_Row]:
    files = [file for file in visible_files(folder) if file.suffix.lower() == ".txt"]
    if not files:
        raise UserError(f"{folder} holds no VisDrone result files (one NAME.txt an image).")
    unscored = (visdrone.IGNORED_REGION, visdrone.OTHERS) if classes == visdrone.CLASSES else ()
    for file in files:
        for row in visdrone.rows(file):
            if row.category not in unscored:
                yield file.stem, (*row.box, row.score, row.category)


def _coco_rows(file: Path) -> Iterator[_Row]:
    try:
        text = file.read_text("utf-8-sig", errors="replace")
        results = TypeAdapter(list[_CocoResult]).validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(
            f"{file} is not COCO results, a list of image_id, category_id, bbox and score: "
            f"{problem['msg']} at {list(problem['loc'])}."
        ) from error
    for result in results:
        x, y, width, height = result["bbox"]
        box = x, y, x + width, y + height
        yield str(result["image_id"]), (*box, result["score"], result["category_id"])


def _detections(rows: list[tuple[float, ...]], classes: tuple[str, ...], path: Path) -> Detections:
    table = np.array(rows, float).reshape(-1, 6)
    labels = table[:, 5].astype(np.int64) - 1
    if not np.isfinite(table).all() or ((labels < 0) | (labels >= len(classes))).any():
        numbering = ", ".join(f"{number} {name}" for number, name in enumerate(classes, start=1))
        raise UserError(f"{path} must hold finite numbers and only these categories: {numbering}.")
    return Detections(table[:, :4], table[:, 4], labels, classes)
