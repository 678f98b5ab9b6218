"""What the numbers on a line of YOLO's mean, when there are more than five."""

from collections.abc import Iterator, Sequence

import numpy as np

from dfpn_core.data.formats.source import Read, around, turned_by_unknown_unit
from dfpn_core.data.formats.tables import Layout, Table, read_tables
from dfpn_core.data.listing import File
from dfpn_core.data.records import Floats
from dfpn_core.errors import UserError

# A row is a class, a box's centre and size, the number after it, and whether it may be keypoints.
_EXTRA, _DOUBT = 5, 6
_EXPECTED = "YOLO's class, centre x, centre y, width and height"


def read_labels(files: Sequence[File], read: Read, has_points: bool) -> Iterator[Table]:
    """It `has_points` if the set says that keypoints follow each box."""
    layout = Layout(_EXPECTED, None, 5, _first_five if has_points else _row, more_columns=2)
    for table in read_tables(files, read, layout):
        if _has_angles(table):
            raise turned_by_unknown_unit(table.file_of(np.isfinite(table.values[:, _EXTRA])))
        if (doubts := table.values[:, _DOUBT] == 1).sum() > len(doubts) / 5:
            raise UserError(
                f"The lines of {table.file_of(doubts)} look like boxes with keypoints, not like "
                "outlines. Say so with `kpt_shape` in a data.yaml that has the `names`."
            )
        yield table


def read_results(files: Sequence[File], read: Read) -> Iterator[tuple[Table, Floats]]:
    """What Ultralytics' `save_txt` writes, and each row's score."""
    for table in read_tables(files, read, Layout(_EXPECTED, None, 6, _result)):
        if (lacking := ~((scores := table.values[:, _EXTRA]) <= 1)).any():
            raise UserError(
                f"{table.file_of(lacking)} has boxes without scores, which AP needs. Predict again "
                "with save_conf=True."
            )
        yield table, scores


def boxes_in(table: Table) -> Floats:
    centres, sizes = table.values[:, 1:3], table.values[:, 3:5]
    return np.hstack([centres - sizes / 2, centres + sizes / 2])


def _first_five(line: str) -> list[float]:
    return _row(" ".join(line.split()[:5]))


def _row(line: str) -> list[float]:
    """One more number is a score or a track. Many are keypoints, or an outline."""
    label, *values = map(float, line.split())
    if len(values) < 4:
        raise ValueError(line)
    if len(values) < 6 or _has_visible_points(values):
        return [label, *values[:4], values[4] if len(values) == 5 else np.nan, False]
    return [label, *_box_around(values), np.nan, _are_points(values, 2) or _are_points(values, 3)]


def _result(line: str) -> list[float]:
    """The score follows the box, the keypoints or the outline, and a track may follow that."""
    label, *values = map(float, line.split())
    if len(values) < 4:
        raise ValueError(line)
    if len(values) > 4 and values[-1].is_integer() and values[-1] >= 1 + (len(values) == 5):
        values.pop()
    has_points = _are_points(values[:-1], 3) or _are_points(values, 3)
    is_scored = len(values) % 3 == 2 if has_points else len(values) % 2
    box = values[:4] if has_points or len(values) < 6 else _box_around(values)
    return [label, *box, values[-1] if is_scored else np.nan]


def _box_around(values: list[float]) -> list[float]:
    x1, y1, x2, y2 = around(values[: len(values) // 2 * 2])
    return [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]


def _has_visible_points(values: list[float]) -> bool:
    """Each keypoint's third number is 0, 1 or 2, which an outline has only at the image's edges."""
    flags = set(values[6::3])
    is_inside = 2 in flags or not {0, 1} & set(values[:4])
    return len(values) % 3 == 1 and flags <= {0, 1, 2} and is_inside


def _are_points(values: list[float], numbers_each: int) -> bool:
    """Taking the first four for a box: whether keypoints that follow would lie in it."""
    if len(values) < 4 + numbers_each or (len(values) - 4) % numbers_each:
        return False
    x, y, width, height = values[:4]

    def is_inside(u: float, v: float) -> bool:
        return abs(u - x) <= 0.6 * width and abs(v - y) <= 0.6 * height

    points = list(zip(values[4::numbers_each], values[5::numbers_each], strict=True))
    # An outline's second corner is near its first, and would lie in that box too.
    is_size = not is_inside(width, height)
    return is_size and all(point == (0, 0) or is_inside(*point) for point in points)


def _has_angles(table: Table) -> bool:
    """A score is from 0 to 1, and a track is a whole number that no image has twice."""
    extras = table.values[:, _EXTRA]
    if np.isnan(extras).all():
        return False
    is_score = (extras >= 0) & (extras <= 1)
    is_track = (extras >= -1) & (extras % 1 == 0)
    keys = table.by_file(table.values[:, [0, _EXTRA]], extras > 1)
    repeats = sum(len(own) - len(np.unique(own, axis=0)) for own in keys)
    return bool((np.isfinite(extras) & ~is_score & ~is_track).any() or repeats > len(extras) / 20)
