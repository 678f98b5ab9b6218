"""Giving detections their identities, frame by frame.

Each track's centre has a Kalman filter of constant velocity over the ground. Tiny boxes hardly
overlap from frame to frame, so they are paired by the filter's likelihood and not by IoU. As in
ByteTrack (Zhang et al., ECCV 2022), a weak detection may continue a track but not begin one.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from dfpn_core.data.records import Flags, Floats, Integers
from dfpn_core.detections import Detections
from dfpn_core.geometry import centres_of, ious_of, projected, sides_of

# Deviations. A size is the root of the box's area.
_NOISE_PX, _NOISE_SIZES = 1.5, 0.07
_FIRST_SPEED, _ACCELERATION = 4.0, 1.5  # In sizes a second, and a second to the power of 1.5.
_STILL_DRIFT = 0.1  # In sizes, after a second unseen.
_GATE, _MOST_SIZES_AWAY = 16, 3  # The squared deviations, and the distance, that a pair may have.
_OTHER_CLASS_COST = 3.0
_SIZE_MEMORY = 0.7
# Seconds unseen that end a track: a new one, a moving one, and one that stands on known ground.
_NEW_S, _MOVING_S, _STILL_S = 0.1, 1.5, 60.0
_STILL_SIZES = 0.3  # From where it has lately been.
_SURE_HITS = 3
_DUPLICATE_IOU = 0.3  # A detection that overlaps a tracked one by more begins no track.

_TRACK = np.dtype(
    [
        ("id", int),
        ("label", int),
        ("hits", int),
        ("centre", float, 2),
        ("velocity", float, 2),
        ("covariance", float, (2, 2)),  # Of centre and velocity, along either axis.
        ("sides", float, 2),
        ("lately", float, 2),  # The mean of its centres over about a second.
        ("unseen_s", float),
        ("is_still", bool),
    ]
)


class Tracker:
    def __init__(self, min_scores: Floats) -> None:
        self._min_scores, self._tracks, self._next_id = min_scores, np.zeros(0, _TRACK), 0

    @property
    def live_ids(self) -> Integers:
        return self._tracks["id"]

    def __call__(
        self,
        found: Detections,
        elapsed_s: float,
        motion: Floats | None = None,
        size: tuple[int, int] | None = None,
    ) -> Integers:
        """Each detection's identity, or -1.

        `motion` is the ground's homography since the frame before, and `size` the frame's.
        """
        if motion is not None:
            self._carry(motion, size)
        self._advance(elapsed_s)
        frame = np.tile(size, 2) if size else None
        if motion is None:
            self._follow_the_crowd(found, frame)
        rows, columns = self._pair(found, frame)
        self._update(rows, found[columns], frame, elapsed_s)
        ids = np.full(len(found), -1)
        ids[columns] = self._tracks["id"][rows]

        tracks = self._tracks
        limits = np.where(tracks["is_still"] & (motion is not None), _STILL_S, _MOVING_S)
        limits[tracks["hits"] < _SURE_HITS] = _NEW_S
        self._tracks = tracks[tracks["unseen_s"] <= np.maximum(limits, 1.5 * elapsed_s)]
        is_new = (ids < 0) & (found.scores >= self._min_scores[found.labels])
        if is_new.any():
            repeats = ious_of(found.boxes[is_new], found.boxes[columns]) > _DUPLICATE_IOU
            is_new[is_new] = ~repeats.any(axis=1)
            ids[is_new] = self._begin(found[is_new])
        return ids

    def _carry(self, motion: Floats, size: tuple[int, int] | None) -> None:
        tracks = self._tracks
        centres = projected(motion, tracks["centre"])
        axes = projected(motion, tracks["centre"][:, None] + np.eye(2)) - centres[:, None]
        tracks["velocity"] = (tracks["velocity"][:, :, None] * axes).sum(axis=1)
        tracks["sides"] *= np.linalg.norm(axes, axis=2)
        tracks["centre"], tracks["lately"] = centres, projected(motion, tracks["lately"])
        # Farther out of view than this, the ground's motion is a guess.
        reach = 2.5 * max(size) if size else np.inf
        self._tracks = tracks[
            (abs(centres) < reach).all(axis=1) & np.isfinite(axes).all(axis=(1, 2))
        ]

    def _advance(self, seconds: float) -> None:
        tracks, step = self._tracks, np.array([[1, seconds], [0, 1]])
        areas = tracks["sides"].prod(axis=1)[:, None, None]
        noise = np.array([[seconds**3 / 3, seconds**2 / 2], [seconds**2 / 2, seconds]])
        rests = (tracks["is_still"] & (tracks["unseen_s"] > 0))[:, None]
        moving = step @ tracks["covariance"] @ step.T + _ACCELERATION**2 * areas * noise
        drift = _STILL_DRIFT**2 * seconds * areas * np.diag([1, 0])
        tracks["covariance"] = np.where(rests[..., None], tracks["covariance"] + drift, moving)
        tracks["velocity"] *= ~rests
        tracks["centre"] += seconds * tracks["velocity"]
        tracks["unseen_s"] += seconds

    def _follow_the_crowd(self, found: Detections, frame: Floats | None) -> None:
        """Without the picture, a jolt of the camera shows as a shift that most objects share."""
        tracks = self._tracks
        fresh = tracks[tracks["unseen_s"] == tracks["unseen_s"].min(initial=np.inf)][:32]
        if len(fresh) < 4 or len(found) < 4:
            return
        sizes = np.sqrt(fresh["sides"].prod(axis=1))
        shifts = (centres_of(found.boxes) - centres_of(_shown(fresh, frame))[:, None]) @ (1, 1j)
        nearest = np.take_along_axis(shifts, abs(shifts).argsort(axis=1)[:, :3], axis=1)
        slack = 2.5 * _noise(sizes)[:, None]
        tried = np.append(0, nearest)
        agrees = abs(nearest - tried[:, None, None]) < slack
        votes = agrees.any(axis=2).sum(axis=1)
        if (best := votes.argmax()) and votes[best] >= max(len(fresh) / 2, votes[0] + 3):
            shift = nearest[agrees[best]].mean()
            for name in "centre", "lately":
                tracks[name] += shift.real, shift.imag

    def _pair(self, found: Detections, frame: Floats | None) -> tuple[Integers, Integers]:
        tracks, shown = self._tracks, _shown(self._tracks, frame)
        sizes = np.sqrt(tracks["sides"].prod(axis=1))
        variances = (tracks["covariance"][:, 0, 0] + _noise(sizes) ** 2)[:, None]
        squares = (
            abs(centres_of(found.boxes) @ (1, 1j) - (centres_of(shown) @ (1, 1j))[:, None]) ** 2
        )
        is_near = squares < np.minimum(_GATE * variances, (_MOST_SIZES_AWAY * sizes[:, None]) ** 2)
        rows, columns = (is_near & (sides_of(shown) > 0).all(axis=1, keepdims=True)).nonzero()
        own, theirs = sides_of(shown[rows]), sides_of(found.boxes[columns])
        unlike = (((own - theirs) / (2 * _noise(np.maximum(own, theirs)))) ** 2).sum(axis=1)
        cost = (squares[rows, columns] / variances[rows, 0] + unlike) / 2
        cost += np.log(variances[rows, 0]) + 2 * (tracks["hits"][rows] < _SURE_HITS)
        cost += _OTHER_CLASS_COST * (tracks["label"][rows] != found.labels[columns])
        cost += 2 * (found.scores < self._min_scores[found.labels])[columns]
        gains = np.zeros(is_near.shape)
        gains[rows, columns] = (_GATE + 2 * np.log(sizes[rows]) - cost).clip(min=0) * (
            unlike < _GATE
        )
        rows, columns = linear_sum_assignment(gains, maximize=True)
        is_paired: Flags = gains[rows, columns] > 0
        return rows[is_paired], columns[is_paired]

    def _update(
        self, rows: Integers, found: Detections, frame: Floats | None, seconds: float
    ) -> None:
        own = self._tracks[rows]
        shown, sizes = _shown(own, frame), np.sqrt(own["sides"].prod(axis=1))
        covariance, error = own["covariance"], centres_of(found.boxes) - centres_of(shown)
        gain = covariance[:, 0] / (covariance[:, 0, :1] + _noise(sizes)[:, None] ** 2)
        own["centre"] += gain[:, :1] * error
        own["velocity"] += gain[:, 1:] * error
        own["covariance"] = covariance - gain[:, :, None] * covariance[:, None, 0]
        own["sides"] += (1 - _SIZE_MEMORY) * (sides_of(found.boxes) - sides_of(shown))
        own["hits"] += 1
        own["lately"] += np.maximum(min(1, seconds) / 2, 1 / own["hits"][:, None]) * (
            own["centre"] - own["lately"]
        )
        own["is_still"] = (
            np.linalg.norm(own["centre"] - own["lately"], axis=1) < _STILL_SIZES * sizes
        )
        own["is_still"] &= own["hits"] * seconds >= 0.3
        own["label"], own["unseen_s"] = found.labels, 0
        self._tracks[rows] = own

    def _begin(self, found: Detections) -> Integers:
        new = np.zeros(len(found), _TRACK)
        new["id"], new["label"], new["hits"] = self._next_id + np.arange(len(new)), found.labels, 1
        new["centre"] = new["lately"] = centres_of(found.boxes)
        new["sides"] = sides_of(found.boxes)
        sizes = np.sqrt(new["sides"].prod(axis=1))
        new["covariance"][:, 0, 0] = _noise(sizes) ** 2
        new["covariance"][:, 1, 1] = (_FIRST_SPEED * sizes) ** 2
        self._tracks, self._next_id = np.concatenate([self._tracks, new]), self._next_id + len(new)
        return new["id"]


def _shown(tracks: np.ndarray, frame: Floats | None) -> Floats:
    """Their boxes as a detector would give them: cut off at the frame's edge."""
    boxes = np.hstack(
        [tracks["centre"] - tracks["sides"] / 2, tracks["centre"] + tracks["sides"] / 2]
    )
    return boxes if frame is None else boxes.clip(0, frame)


def _noise(sizes: Floats) -> Floats:
    return np.hypot(_NOISE_PX, _NOISE_SIZES * sizes)
