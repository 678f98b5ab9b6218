"""Decoding and resizing. An image is an (H, W, 3) RGB `uint8` array, as a viewer shows it."""

import io
import warnings
from datetime import UTC, datetime
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from dfpn_core.errors import UserError

Pixels = NDArray[np.uint8]

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})
PADDING_GREY = 114
MOST_PIXELS = 160 * 10**6
_EXIF_WITHIN_BYTES = 2**12
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"

# Pillow only reads headers here, and warns at half of our limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # About flaws in EXIF.


class UnreadableImageError(UserError):
    """Bytes that are not a whole image."""


def decode(encoded: bytes) -> Pixels:
    """Decode an image file's bytes, honouring its EXIF orientation."""
    if _is_too_large(encoded):
        raise UnreadableImageError(f"over the limit of {MOST_PIXELS // 10**6} megapixels")
    try:
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH
        pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None or _is_filled_with_zeros(encoded):
        raise UnreadableImageError("not a readable image: it is empty, cut short or another type")
    return to_eight_bits(pixels)


def capture_time(encoded: bytes) -> float | None:
    """By the camera's clock, in seconds, if a JPEG's EXIF says."""
    if not encoded.startswith(_JPEG_START) or b"Exif" not in encoded[:_EXIF_WITHIN_BYTES]:
        return None
    try:
        tags = Image.open(io.BytesIO(encoded)).getexif().get_ifd(ExifTags.IFD.Exif)
        taken = datetime.strptime(tags[ExifTags.Base.DateTimeOriginal], "%Y:%m:%d %H:%M:%S")
    except (OSError, ValueError, SyntaxError, KeyError, TypeError):
        return None
    return taken.replace(tzinfo=UTC).timestamp()


def _is_too_large(encoded: bytes) -> bool:
    try:
        width, height = Image.open(io.BytesIO(encoded)).size
    except Image.DecompressionBombError:
        return True
    except (OSError, ValueError, SyntaxError):  # OpenCV reads some TIFFs that Pillow does not.
        return False
    return width * height > MOST_PIXELS


def _is_filled_with_zeros(encoded: bytes) -> bool:
    """An interrupted copy leaves such a JPEG, and its zeros decode without complaint."""
    is_suspect = encoded.startswith(_JPEG_START) and encoded.endswith(bytes(64))
    return is_suspect and encoded.rfind(_JPEG_END) < encoded.rfind(_JPEG_SCAN)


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
