"""Pixels of eight bits, from the deeper values that thermal and survey cameras write."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dfpn_core.errors import UserError

Pixels = NDArray[np.uint8]

MOST_PIXELS = 160 * 10**6
_PERCENTILES = 0.5, 99.5
_LOWEST_MEANT = -9999
_SAMPLES, _ROWS_AT_ONCE = 4 * 10**6, 256


class UnreadableImageError(UserError):
    """Bytes that are not a whole image."""


def require_few_pixels(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise UnreadableImageError(f"over the limit of {MOST_PIXELS // 10**6} megapixels")


def to_eight_bits(values: NDArray[Any], levels: tuple[float, float] | None = None) -> Pixels:
    """Stretch a deeper image over 0 to 255, between its `levels_of`, or those given.

    A thermal camera uses a narrow band of its 16 bits. All bands share a stretch, to keep colours.
    """
    if values.dtype == np.uint8:
        return values
    low, high = levels or levels_of(values)
    scale, pixels = 255 / (high - low) if high > low else 0, np.empty(values.shape, np.uint8)
    with np.errstate(all="ignore"):
        for top in range(0, len(values), _ROWS_AT_ONCE):
            rows = slice(top, top + _ROWS_AT_ONCE)
            stretched = ((values[rows].astype(float) - low) * scale + 0.5).clip(0, 255)
            pixels[rows] = np.nan_to_num(stretched, copy=False)
    return pixels


def levels_of(values: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> tuple[float, float]:
    """Two percentiles of what is `valid` and finite, and on to whatever lies as far again.

    A stuck pixel lies further out. Tiny warm objects, which are all above the percentile, do not.
    """
    step = int(np.sqrt(values.size / _SAMPLES)) + 1
    sample = values[::step, ::step]
    is_known = np.isfinite(sample) & (True if valid is None else valid[::step, ::step])
    if not (sample := sample[is_known].astype(float)).size:
        return 0, 0
    # Such values mean no data, whether or not the file says so.
    top = np.iinfo(values.dtype).max if values.dtype.kind in "iu" else 1e30
    usual = sample[(sample != 0) & (sample > _LOWEST_MEANT) & (sample < top)]
    low, high = np.percentile(usual if usual.size else sample, _PERCENTILES, method="nearest")
    if reach := high - low:
        sample = sample[(sample >= low - reach) & (sample <= high + reach)]
    elif usual.size and np.ptp(usual):
        sample = usual
    return float(sample.min()), float(sample.max())
