"""How the ground moves through the picture, by corners that are followed from a key frame.

Measured from the last frame instead, a hovering drone's errors would add up.
"""

import cv2
import numpy as np

from dfpn_core.data.images import Pixels, resize
from dfpn_core.data.records import Floats
from dfpn_core.geometry import projected

_SIDE_PX, _CORNERS, _FEWEST_CORNERS = 400, 80, 10
_SLACK_PX = 0.7
_SIMILAR_SHARE = 0.85  # With fewer corners agreeing on a turn and a shift, perspective is tried.
_NEW_KEY_SHARE, _NEW_KEY_PX = 0.7, 40
_MOST_FRAMES_COASTED = 3


def thumbnail(pixels: Pixels) -> Pixels:
    grey = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)
    step = max(1, round(max(grey.shape) / _SIDE_PX))  # Whole steps are several times as fast.
    height, width = (max(1, side // step) for side in grey.shape)
    return resize(grey[: height * step, : width * step], width, height)


class CameraMotion:
    def __init__(self) -> None:
        self._key: Pixels | None = None
        self._corners = np.empty((0, 2), np.float32)
        self._from_key, self._last_move = np.eye(3), np.eye(3)
        self._frames_lost = _MOST_FRAMES_COASTED

    def __call__(self, grey: Pixels, width: int, objects: Floats) -> Floats | None:
        """The homography from the frame before to this one, in pixels of a frame of that `width`.

        None where the picture does not tell: in the first frame, or for long over water.
        """
        step, move, is_stale = width // grey.shape[1], None, True
        if self._key is not None and self._key.shape == grey.shape:
            for guess in self._last_move @ self._from_key, self._from_key:
                if fit := self._followed(self._key, grey, guess):
                    from_key, share = fit
                    move = from_key @ np.linalg.inv(self._from_key)
                    travel = abs(projected(from_key, self._corners) - self._corners).max()
                    is_stale = share < _NEW_KEY_SHARE or not travel < _NEW_KEY_PX
                    self._from_key = from_key
                    break
        self._frames_lost = self._frames_lost + 1 if move is None else 0
        if 0 < self._frames_lost <= _MOST_FRAMES_COASTED:  # As when a frame is blurred.
            move = self._last_move
        self._last_move = np.eye(3) if move is None else move
        if is_stale:
            self._key, self._from_key = grey, np.eye(3)
            self._corners = _corners_of(grey, objects / step)
        to_frame = np.array([[step, 0, step / 2], [0, step, step / 2], [0, 0, 1]])
        return None if move is None else to_frame @ move @ np.linalg.inv(to_frame)

    def _followed(self, key: Pixels, grey: Pixels, guess: Floats) -> tuple[Floats, float] | None:
        """The homography from the key frame, and the share of its corners that agree."""
        if len(self._corners) < _FEWEST_CORNERS:
            return None
        start = np.nan_to_num(projected(guess, self._corners)).astype(np.float32)
        ends, is_found, _ = cv2.calcOpticalFlowPyrLK(
            key, grey, self._corners, start, winSize=(13, 13), flags=cv2.OPTFLOW_USE_INITIAL_FLOW
        )
        before, after = (points[is_found.ravel() > 0] for points in (self._corners, ends))
        if len(before) < _FEWEST_CORNERS:
            return None
        matrix, agrees = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=_SLACK_PX)
        fits = [] if matrix is None else [(np.vstack([matrix, [0, 0, 1]]), int(agrees.sum()))]
        if not fits or fits[0][1] < _SIMILAR_SHARE * len(before):
            matrix, agrees = cv2.findHomography(before, after, cv2.RANSAC, _SLACK_PX, maxIters=200)
            # Its four more numbers fit a few more corners by themselves.
            fits += [] if matrix is None else [(matrix, int(agrees.sum()) - 4)]
        best, count = max(fits, key=lambda fit: fit[1], default=(np.eye(3), 0))
        if count < max(_FEWEST_CORNERS, len(before) / 4) or not 0.25 < np.linalg.det(best) < 4:
            return None
        return best, count / len(self._corners)


def _corners_of(grey: Pixels, objects: Floats) -> np.ndarray:
    """Not on objects, which may move by themselves."""
    ground = np.full_like(grey, 255)
    for x1, y1, x2, y2 in (objects + np.array([-4, -4, 5, 5])).clip(min=0).astype(int).tolist():
        ground[y1:y2, x1:x2] = 0
    corners = cv2.goodFeaturesToTrack(grey, _CORNERS, 0.01, max(grey.shape) / 20, mask=ground)
    return np.empty((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)
