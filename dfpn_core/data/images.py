"""Decoding and resizing. An image is an (H, W, 3) RGB `uint8` array, as a viewer shows it."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from dfpn_core.data.pixels import Pixels, UnreadableImageError, require_few_pixels, to_eight_bits

__all__ = ["Pixels", "UnreadableImageError"]  # The rest of the package knows them from here.

IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .jfif .jp2 .jpe .jpeg .jpg .mpo .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
PADDING_GREY = 114
LARGEST_FILE_BYTES = 2**30
_EXIF_WITHIN_BYTES = 2**12
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9"
_TIFF_STARTS = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"

# Pillow only reads headers here, and warns at half of our limit.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # About flaws in EXIF.
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


class Facts(NamedTuple):
    """What a file says about its image."""

    taken: float | None = None  # In seconds, by the camera's clock.
    is_turned: bool = False  # By its EXIF.
    bands: int = 3  # Without alpha. Of more than three, three are shown.


def require_small_file(size: int) -> None:
    if size > LARGEST_FILE_BYTES:
        raise UnreadableImageError(f"over the limit of {LARGEST_FILE_BYTES // 2**30} GiB a file")


def is_tiff(encoded: bytes) -> bool:
    return encoded.startswith(_TIFF_STARTS)


@contextmanager
def needing_rasterio() -> Iterator[None]:
    """Around an import that photos do not wait for, and that the light install may lack."""
    try:
        yield
    except ModuleNotFoundError:
        raise UnreadableImageError("a TIFF, which needs `pip install rasterio`") from None


def decode(encoded: bytes) -> Pixels:
    """Decode an image file's bytes, honouring its EXIF orientation."""
    if is_tiff(encoded):
        with needing_rasterio():
            from dfpn_core.data import rasters
        return rasters.decode(encoded)
    _stated_size(encoded)
    return to_eight_bits(_by_opencv(encoded, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH))


def checked_size(encoded: bytes) -> tuple[int, int]:
    """The width and height that `decode` would give. A JPEG is read to its end, but in eighths."""
    if encoded.startswith(_JPEG_START) and (size := _stated_size(encoded)):
        found = _by_opencv(encoded, cv2.IMREAD_REDUCED_GRAYSCALE_8).shape[::-1]
        ways = {way for way in (size, size[::-1]) if tuple(-(-side // 8) for side in way) == found}
        if len(ways) == 1:  # Else it is too nearly square to show whether its EXIF turns it.
            return ways.pop()
    height, width, _ = decode(encoded).shape
    return width, height


def _stated_size(encoded: bytes) -> tuple[int, int] | None:
    """By its header, which must be within the limit."""
    try:
        size = Image.open(io.BytesIO(encoded)).size
    except Image.DecompressionBombError:
        size = 2**31, 2**31
    except (OSError, ValueError, SyntaxError):
        return None  # Decoding will tell.
    require_few_pixels(*size)
    return size


def _by_opencv(encoded: bytes, flags: int) -> NDArray[Any]:
    try:
        pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None or _is_filled_with_zeros(encoded):
        raise UnreadableImageError("not a readable image: it is empty, cut short or another type")
    return pixels


def facts_of(encoded: bytes) -> Facts:
    """Of a TIFF that decodes, or of a JPEG with EXIF."""
    if is_tiff(encoded):
        from dfpn_core.data import rasters

        with rasters.opened(encoded) as raster:
            return Facts(None, rasters.orientation(encoded) != 1, rasters.bands_of(raster))
    facts = Facts()
    if encoded.startswith(_JPEG_START) and b"Exif" in encoded[:_EXIF_WITHIN_BYTES]:
        with suppress(OSError, ValueError, SyntaxError, KeyError, TypeError):
            exif = Image.open(io.BytesIO(encoded)).getexif()
            facts = Facts(is_turned=exif.get(ExifTags.Base.Orientation) in range(2, 9))
            text = exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal]
            taken = datetime.strptime(text, "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC)
            facts = facts._replace(taken=taken.timestamp())
    return facts


def about_bands(counts: Iterable[int]) -> Iterator[str]:
    if many := sum(count > 3 for count in counts):
        yield (
            f"{many} images have more than three bands. Only red, green and blue are used, or "
            "where none is marked so, the first three."
        )


def _is_filled_with_zeros(encoded: bytes) -> bool:
    """An interrupted copy leaves such a JPEG, and its zeros decode without complaint."""
    is_suspect = encoded.startswith(_JPEG_START) and encoded.endswith(bytes(64))
    return is_suspect and encoded.rfind(_JPEG_END) < encoded.rfind(_JPEG_SCAN)


def resize(pixels: Pixels, width: int, height: int) -> Pixels:
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, (width, height), interpolation=method), np.uint8)
