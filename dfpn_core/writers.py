"""Detections written image by image, as JSON, COCO results, VisDrone result files or Parquet."""

import io
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, NamedTuple, TextIO

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from dfpn_core.data.records import Floats, Integers
from dfpn_core.detections import Detections
from dfpn_core.geo.camera import Camera
from dfpn_core.geo.grid import Grid
from dfpn_core.location import Location

ResultFormat = Literal["json", "coco", "visdrone", "parquet", "geojson"]

_DETECTION = pa.struct({"box": pa.list_(pa.float64()), "score": pa.float64(), "label": pa.string()})
_SCHEMA = pa.schema(
    {
        "file": pa.string(),
        "frame": pa.int64(),
        "detections": pa.list_(_DETECTION),
        "error": pa.string(),
    }
)
_ROWS_AT_ONCE = 256
# What each format writes within its folder.
PATTERNS: dict[ResultFormat, str] = {
    "json": "detections.json",
    "coco": "coco.json",
    "visdrone": "visdrone/*.txt",
    "parquet": "detections.parquet",
    "geojson": "detections.geojson",
}


class ImageResult(NamedTuple):
    file: str
    name: str  # Unique among the results, for the files that are named after it.
    found: Detections | None
    error: str | None = None
    frame: int | None = None  # Of a video, from 0.
    picture: str | None = None
    source_id: int | str | None = None
    bands: int = 3  # Of its file.
    where: Grid | Camera | None = None

    def to_json(self) -> dict[str, Any]:
        rest = {"frame": self.frame, "picture": self.picture, "error": self.error}
        detections = [] if self.found is None else self.found.to_json()
        return {"file": self.file, "detections": detections} | {
            k: v for k, v in rest.items() if v is not None
        }


Write = Callable[[ImageResult], None]


def image_id(stem: str) -> int | str:
    """COCO's files are named by their ids, as 000000000139.jpg is."""
    return int(stem) if stem.isascii() and stem.isdigit() else stem


def image_ids(stems: Sequence[str]) -> list[int | str]:
    """Where 1.jpg and 01.jpg would share a number, both go by their names."""
    uses = Counter(ids := list(map(image_id, stems)))
    return [one if uses[one] == 1 else stem for one, stem in zip(ids, stems, strict=True)]


@contextmanager
def writing_results(
    folder: Location, formats: Sequence[ResultFormat], class_ids: Sequence[int]
) -> Iterator[Write]:
    """GeoJSON is not among these, since it waits for all images."""
    openers = {"json": _json, "coco": _coco, "visdrone": _visdrone, "parquet": _parquet}
    with ExitStack() as stack:
        writers = [
            stack.enter_context(openers[one](folder, class_ids))
            for one in openers
            if one in formats
        ]

        def write(result: ImageResult) -> None:
            for writer in writers:
                writer(result)

        yield write


@contextmanager
def json_list(stream: TextIO) -> Iterator[Callable[[str], None]]:
    """Write a list as its items come: in JSON, one or several at a time."""
    lead = "["

    def add(items: str) -> None:
        nonlocal lead
        if items:
            stream.write(lead + items)
            lead = ",\n"

    try:
        yield add
    finally:
        stream.write("" if lead == "[" else "]\n")
    stream.write("[]\n" if lead == "[" else "")


@contextmanager
def _json_file(file: Location) -> Iterator[Callable[[str], None]]:
    with file.writing() as draft, draft.open("w") as stream, json_list(stream) as add:
        yield add


@contextmanager
def _json(folder: Location, class_ids: Sequence[int]) -> Iterator[Write]:
    with _json_file(folder / PATTERNS["json"]) as add:
        yield lambda result: add(json.dumps(result.to_json()))


@contextmanager
def _coco(folder: Location, class_ids: Sequence[int]) -> Iterator[Write]:
    with _json_file(folder / PATTERNS["coco"]) as add:

        def write(result: ImageResult) -> None:
            if result.found is not None:
                image = image_id(result.name) if result.source_id is None else result.source_id
                name = msgspec.Raw(json.dumps(image))  # In ASCII, whatever a file was called.
                columns = (column.tolist() for column in _columns(result.found, class_ids))
                results = [
                    {"image_id": name, "category_id": category, "bbox": box, "score": score}
                    for box, score, category in zip(*columns, strict=True)
                ]
                add(msgspec.json.encode(results)[1:-1].decode())

        yield write


@contextmanager
def _visdrone(folder: Location, class_ids: Sequence[int]) -> Iterator[Write]:
    def write(result: ImageResult) -> None:
        if result.found is not None:
            boxes, scores, categories = _columns(result.found, class_ids)
            unknown = np.full(len(scores), -1)  # Truncation and occlusion.
            table = pa.table([*boxes.T, scores, categories, unknown, unknown], names=[""] * 8)
            csv.write_csv(table, text := io.BytesIO(), csv.WriteOptions(include_header=False))
            (folder / PATTERNS["visdrone"].replace("*", result.name)).write(text.getvalue())

    yield write


@contextmanager
def _parquet(folder: Location, class_ids: Sequence[int]) -> Iterator[Write]:
    rows: list[dict[str, Any]] = []
    with (
        (folder / PATTERNS["parquet"]).writing() as draft,
        pq.ParquetWriter(draft, _SCHEMA) as writer,
    ):

        def write(result: ImageResult) -> None:
            rows.append(result.to_json())
            if len(rows) == _ROWS_AT_ONCE:
                writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))
                rows.clear()

        yield write
        writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))


def _columns(found: Detections, class_ids: Sequence[int]) -> tuple[Floats, Floats, Integers]:
    """Boxes as x, y, w and h; scores; and categories."""
    boxes = np.hstack([found.boxes[:, :2], found.boxes[:, 2:] - found.boxes[:, :2]])
    return boxes.round(3), found.scores.round(7), np.take(class_ids, found.labels)
