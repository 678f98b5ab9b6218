"""Points and boxes as NumPy arrays. `boxes.py` has what training needs of this, for tensors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dfpn_core.data.records import Floats


def projected(homography: NDArray[Any], points: NDArray[Any]) -> Floats:
    """(..., 2) through a 3x3 matrix. NaN for those beyond its horizon."""
    rays = points @ homography[:, :2].T + homography[:, 2]
    return np.asarray(rays[..., :2] / np.where(rays[..., 2:] > 0, rays[..., 2:], np.nan))


def centres_of(boxes: Floats) -> Floats:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def sides_of(boxes: Floats) -> Floats:
    return boxes[..., 2:] - boxes[..., :2]


def ious_of(a: Floats, b: Floats) -> Floats:
    """(N, 4) and (M, 4) -> (N, M)."""
    width, height = (
        (np.minimum(a[:, n + 2, None], b[:, n + 2]) - np.maximum(a[:, n, None], b[:, n])).clip(
            min=0
        )
        for n in (0, 1)
    )
    shared = width * height
    union = sides_of(a).prod(axis=1)[:, None] + sides_of(b).prod(axis=1) - shared
    return np.asarray(shared / union.clip(min=1e-12))
