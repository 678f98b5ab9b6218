"""A video's detections, as `dfpn predict` or a MOT benchmark's tools save them."""

import io
import json
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq

from dfpn_core.data.records import Floats
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError
from dfpn_core.location import Location

_MOST_FRAMES = 10**7
_OTHERS_MIN_SCORE = 0.3


class Saved(NamedTuple):
    frames: Mapping[int, Detections]  # By their number from 0. Others have none.
    classes: tuple[str, ...]
    min_score: float  # By default. Ours were saved above a threshold already.

    def thresholds(self, min_score: float | None) -> Floats:
        return np.full(len(self.classes), self.min_score if min_score is None else min_score)

    def of(self, number: int) -> Detections:
        return self.frames.get(number) or Detections.none(self.classes)

    @property
    def numbers(self) -> range:
        """Those that the detector looked at, which may be every so many."""
        known = sorted(self.frames)
        step = int(np.gcd.reduce(np.diff(known))) if len(known) > 2 else 1
        return range(known[0] % step, known[-1] + 1, step) if known else range(0)


def read_saved(file: Location) -> Saved:
    if not file.is_file():
        raise UserError(f"{file} does not exist.")
    content, is_ours = file.read_bytes(), file.name.endswith((".json", ".parquet"))
    try:
        if not is_ours:
            return Saved(*_by_frame(*_from_mot(content.decode("utf-8-sig"))), _OTHERS_MIN_SCORE)
        if file.name.endswith(".json"):
            return Saved(*_by_frame(*_from_ours(json.loads(content))), 0)
        batches = pq.ParquetFile(io.BytesIO(content)).iter_batches(256)
        return Saved(*_by_frame(*_from_ours(r for batch in batches for r in batch.to_pylist())), 0)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(
            f"{file} is not one video's detections ({error}). Give what `dfpn predict` saved, or "
            "MOT rows: frame from 1, id, left, top, width, height, score, and perhaps class."
        ) from error


def _from_ours(results: Iterable[Any]) -> tuple[Floats, tuple[str, ...]]:
    tables, classes, files = [np.empty((0, 7))], dict[str, int](), set[str]()
    for result in (one for one in results if not one.get("error")):
        if len(files := files | {result["file"]}) > 1 or result.get("frame") is None:
            raise ValueError("it has other files too")
        rows = [
            [
                result["frame"],
                *one["box"],
                one["score"],
                classes.setdefault(one["label"], len(classes)),
            ]
            for one in result["detections"]
        ]
        tables.append(np.array(rows, float).reshape(-1, 7))
    return np.concatenate(tables), tuple(classes)


def _from_mot(text: str) -> tuple[Floats, tuple[str, ...]]:
    rows = (
        np.loadtxt(io.StringIO(text.replace(",", " ")), ndmin=2)
        if text.strip()
        else np.empty((0, 7))
    )
    numbers = (
        rows[:, 7] if rows.shape[1] > 7 and not (rows[:, 7] % 1).any() else np.full(len(rows), -1)
    )
    known, labels = np.unique(numbers, return_inverse=True)
    frames = rows[:, 0] - (rows[:, 0].min(initial=1) > 0)  # Some tools count from 0.
    table = np.column_stack([frames, rows[:, 2:4], rows[:, 2:4] + rows[:, 4:6], rows[:, 6], labels])
    return table, tuple("object" if number < 0 else f"{number:.0f}" for number in known)


def _by_frame(
    table: Floats, classes: tuple[str, ...]
) -> tuple[dict[int, Detections], tuple[str, ...]]:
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
    return {int(n): found[slice(*span)] for n, span in zip(numbers, spans, strict=True)}, classes
