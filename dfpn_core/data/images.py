"""Decoding and resizing. An image is an (H, W, 3) RGB `uint8` array, as a viewer shows it."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from dfpn_core.errors import UserError

Pixels = NDArray[np.uint8]

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})
PADDING_GREY = 114


class UnreadableImageError(UserError):
    """Bytes that are not a whole image."""


def decode(encoded: bytes) -> Pixels:
    """Decode an image file's bytes, honouring its EXIF orientation."""
    try:
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
        pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise UnreadableImageError("not a readable image: it is empty, cut short or another type")
    return to_eight_bits(pixels)


def to_eight_bits(pixels: NDArray[Any]) -> Pixels:
    """Stretch a deeper image over 0 to 255: thermal cameras use a narrow band of their 16 bits."""
    if pixels.dtype != np.uint8:
        values = pixels.astype(np.float32)
        pixels = cv2.normalize(values, np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return pixels


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)
