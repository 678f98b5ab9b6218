"""A video's tracks. Which of them count, and as what class, is known only at its end."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import IO, NamedTuple

import numpy as np

from dfpn_core.data.images import Pixels
from dfpn_core.data.records import Floats, Integers
from dfpn_core.detections import Detections
from dfpn_core.tracking.motion import CameraMotion
from dfpn_core.tracking.tracker import Tracker

# What is seen for less than both is a false alarm.
_LEAST_S, _FEWEST_HITS = 0.25, 2


class Sighted(NamedTuple):
    """One frame, before tracking."""

    number: int  # From 0.
    seconds: float
    found: Detections
    grey: Pixels | None = None  # Its `thumbnail`, and its own size.
    size: tuple[int, int] | None = None


class TrackedFrame(NamedTuple):
    number: int
    seconds: float
    found: Detections  # With each track's class.
    ids: Integers  # From 1, in the order of their first frames.
    motion: Floats  # The ground's homography from the frame before.


@dataclass
class _Evidence:
    hits: int = 0
    scores: dict[int, float] = field(default_factory=dict)  # Summed, by class.


class Tracks:
    """Frames wait in `spool`, so memory holds only a few numbers for each track."""

    def __init__(self, frames: Iterable[Sighted], min_scores: Floats, spool: IO[bytes]) -> None:
        self._spool, self.frames, self.classes = spool, 0, tuple[str, ...]()
        tracker, camera = Tracker(min_scores), CameraMotion()
        evidence, unsure, seconds = dict[int, _Evidence](), set[int](), 0.0
        for frame in frames:
            found, motion = frame.found, None
            if frame.grey is not None and frame.size:
                motion = camera(frame.grey, frame.size[0], found.boxes)
            ids = tracker(found, max(frame.seconds - seconds, 1e-3), motion, frame.size)
            rows = np.column_stack([ids, found.scores, found.boxes])[ids >= 0]
            moved = np.eye(3) if motion is None else motion
            spool.write(
                np.hstack([frame.number, frame.seconds, len(rows), *moved, rows.ravel()]).data
            )
            for id_, label, score in zip(
                ids.tolist(), found.labels.tolist(), found.scores.tolist(), strict=True
            ):
                if id_ >= 0:
                    own = evidence.get(id_) or evidence.setdefault(id_, _Evidence())
                    own.hits += 1
                    own.scores[label] = own.scores.get(label, 0) + score
                    (unsure.add if own.hits < _FEWEST_HITS else unsure.discard)(id_)
            for id_ in unsure.difference(tracker.live_ids.tolist()):
                del evidence[id_]
                unsure.remove(id_)
            self.frames, self.classes, seconds = self.frames + 1, found.classes, frame.seconds

        enough = max(_FEWEST_HITS, _LEAST_S * (self.frames - 1) / max(seconds, 1e-3))
        enough = min(enough, math.ceil(self.frames / 2))
        counted = {
            id_: label
            for id_, own in evidence.items()
            for label in [max(own.scores, key=own.scores.__getitem__)]
            if own.hits >= enough and sum(own.scores.values()) >= min_scores[label] * own.hits
        }
        self._ids = np.array(sorted(counted), np.int64)
        self.labels = np.array([counted[id_] for id_ in self._ids], np.int64)

    @property
    def counts(self) -> dict[str, int]:
        counts = np.bincount(self.labels, minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def __iter__(self) -> Iterator[TrackedFrame]:
        self._spool.seek(0)
        for _ in range(self.frames):
            head = np.frombuffer(self._spool.read(8 * 12))
            rows = np.frombuffer(self._spool.read(8 * 6 * int(head[2]))).reshape(-1, 6)
            rows = rows[np.isin(rows[:, 0], self._ids)]
            places = np.searchsorted(self._ids, rows[:, 0])
            found = Detections(rows[:, 2:], rows[:, 1], self.labels[places], self.classes)
            yield TrackedFrame(
                int(head[0]), float(head[1]), found, places + 1, head[3:].reshape(3, 3)
            )
