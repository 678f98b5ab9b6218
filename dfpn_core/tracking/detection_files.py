"""A video's detections, as `dfpn predict` or a MOT benchmark's tools save them."""

import io
import json
import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq

from dfpn_core.data.records import Floats
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError
from dfpn_core.location import Location

_MOST_FRAMES, _FRAMES_FOR_A_STEP = 10**7, 10
_OTHERS_MIN_SCORE = 0.3


class Saved(NamedTuple):
    file: Location
    frames: Mapping[int, Detections]  # By their number from 0. Others have none.
    classes: tuple[str, ...]
    numbers: range  # Those that the detector looked at, which may be every so many.
    min_score: float  # By default. Ours were saved above a threshold already.

    def thresholds(self, min_score: float | None) -> Floats:
        return np.full(len(self.classes), self.min_score if min_score is None else min_score)

    def of(self, number: int, size: tuple[int, int] | None = None) -> Detections:
        found = self.frames.get(number) or Detections.none(self.classes)
        if size and (found.boxes[:, :2] > np.multiply(size, 1.1)).any():
            raise UserError(
                f"{self.file} has boxes outside the video's {size[0]}x{size[1]} px. Give the video "
                "that they were found in, at that size."
            )
        return found


class _Rows(NamedTuple):
    table: Floats  # Frame, box, score and label.
    classes: tuple[str, ...]
    numbers: range


def read_saved(file: Location) -> Saved:
    if not file.is_file():
        raise UserError(f"{file} does not exist.")
    content, min_score = file.read_bytes(), 0.0
    try:
        if file.name.endswith(".json"):
            rows = _from_ours(json.loads(content))
        elif file.name.endswith(".parquet"):
            batches = pq.ParquetFile(io.BytesIO(content)).iter_batches(256)
            rows = _from_ours(row for batch in batches for row in batch.to_pylist())
        else:
            rows, min_score = _from_mot(content.decode("utf-8-sig")), _OTHERS_MIN_SCORE
        return Saved(file, _by_frame(rows), rows.classes, rows.numbers, min_score)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise UserError(
            f"{file} is not one video's detections ({cause}). Give what `dfpn predict` saved, or "
            "MOT rows: frame from 1, id, left, top, width, height, score, and perhaps class."
        ) from error


def _from_ours(results: Iterable[Any]) -> _Rows:
    tables, classes, files, last = [np.empty((0, 7))], dict[str, int](), set[str](), -1
    for result in (one for one in results if not one.get("error")):
        files.add(result["file"])
        if len(files) > 1 or (frame := result.get("frame")) is None:
            raise ValueError("it has other files too")
        found, last = result["detections"], max(last, frame)
        labels = [classes.setdefault(one["label"], len(classes)) for one in found]
        rows = [[frame, *one["box"], one["score"]] for one in found]
        tables.append(np.column_stack([np.reshape(rows, (-1, 6)), labels]))
    return _Rows(np.concatenate(tables), tuple(classes), range(last + 1))


def _from_mot(text: str) -> _Rows:
    lines = [line.replace(",", " ") for line in text.splitlines() if line.strip()]
    lines = lines[1:] if lines and lines[0].lstrip('"# ')[:1].isalpha() else lines  # A header.
    rows = np.loadtxt(lines, ndmin=2) if lines else np.empty((0, 7))
    has_classes = rows.shape[1] > 7 and not (rows[:, 7] % 1).any()
    known, labels = np.unique(rows[:, 7] if has_classes else [-1] * len(rows), return_inverse=True)
    frames = rows[:, 0] - (rows[:, 0].min(initial=1) > 0)  # Some tools count from 0.
    scores = np.where(rows[:, 6] == -1, 1, rows[:, 6])
    table = np.column_stack([frames, rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6], scores, labels])
    # Frames without a box leave no trace, so only many at one step show that others were skipped.
    seen = np.unique(np.nan_to_num(frames).clip(0, _MOST_FRAMES).astype(int)).tolist()
    step = math.gcd(*np.diff(seen).tolist()) if len(seen) > _FRAMES_FOR_A_STEP else 1
    numbers = range(seen[0] % step, seen[-1] + 1, step) if seen else range(0)
    return _Rows(table, tuple("object" if n < 0 else f"{n:.0f}" for n in known), numbers)


def _by_frame(rows: _Rows) -> dict[int, Detections]:
    table, classes, _ = rows
    frames = table[:, 0]
    if (
        not np.isfinite(table).all()
        or ((frames % 1 > 0) | (frames < 0) | (frames > _MOST_FRAMES)).any()
    ):
        raise ValueError(
            f"its frames must be whole and up to {_MOST_FRAMES}, and all numbers finite"
        )
    if not ((table[:, 5] >= 0) & (table[:, 5] <= 1)).all():
        raise ValueError("its scores must be from 0 to 1")
    table = table[(table[:, 3:5] > table[:, 1:3]).all(axis=1)]
    table = table[table[:, 0].argsort(kind="stable")]
    numbers, starts = np.unique(table[:, 0], return_index=True)
    found = Detections(table[:, 1:5], table[:, 5], table[:, 6].astype(np.int64), classes)
    spans = pairwise([*starts, len(table)])
    return {int(n): found[slice(*span)] for n, span in zip(numbers, spans, strict=True)}
