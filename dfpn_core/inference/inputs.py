"""The forms in which callers may give an image."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from dfpn_core.data.framing import Framing
from dfpn_core.data.images import decode, needing_rasterio, require_small_file, resize
from dfpn_core.data.pixels import MOST_PIXELS, Pixels, UnreadableImageError, to_eight_bits
from dfpn_core.geo.grid import Grid
from dfpn_core.geo.resolution import scale_on
from dfpn_core.inference.pictures import Picture

if TYPE_CHECKING:
    from dfpn_core.geo.orthomosaic import Orthomosaic
    from dfpn_core.location import Location

ImageLike = str | os.PathLike[str] | bytes | bytearray | Pixels | Image.Image


class Framed(NamedTuple):
    """An image at the model's scale, and its original size."""

    pixels: Picture
    width: int
    height: int


class Opened(NamedTuple):
    picture: "Pixels | Orthomosaic"
    grid: Grid | None = None
    bands: int = 3

    def framed(self, framing: Framing) -> Framed:
        height, width, _ = self.picture.shape
        scale = scale_on(self.grid, width, height, framing)
        size = max(1, round(width * scale)), max(1, round(height * scale))
        if isinstance(self.picture, np.ndarray):
            return Framed(resize(self.picture, *size), width, height)
        return Framed(self.picture.scaled(*size), width, height)


def open_image(image: ImageLike) -> Opened:
    if not isinstance(image, str | os.PathLike):
        return Opened(_to_pixels(image))
    try:
        size = Path(image).stat().st_size
        if opened := open_map(Path(image)):
            return opened
        require_small_file(size)
        return Opened(decode(Path(image).read_bytes()))
    except OSError as error:
        raise UnreadableImageError(f"{image}: {error.strerror}") from error
    except UnreadableImageError as error:
        raise UnreadableImageError(f"{image}: {error}") from error


def open_map(file: "Path | Location") -> Opened | None:
    """A TIFF that says where it lies, or that is large. None for any other file."""
    if not file.name.lower().endswith((".tif", ".tiff")):
        return None
    with needing_rasterio():
        from dfpn_core.geo.orthomosaic import WHOLE_PIXELS, Orthomosaic
    try:
        mosaic = Orthomosaic(file)
    except UnreadableImageError:  # It may be another type under that name.
        return None
    pixels = math.prod(mosaic.shape[:2])
    if not mosaic.grid:  # Then its orientation counts, which only `decode` follows.
        return Opened(mosaic, None, mosaic.bands) if pixels > MOST_PIXELS else None
    return Opened(mosaic if pixels > WHOLE_PIXELS else mosaic[:, :], mosaic.grid, mosaic.bands)


def _to_pixels(image: bytes | bytearray | Pixels | Image.Image) -> Pixels:
    if isinstance(image, bytes | bytearray):
        return decode(bytes(image))
    if isinstance(image, Image.Image):
        upright = ImageOps.exif_transpose(image)
        is_deep = upright.mode.startswith(("I", "F"))  # convert() would clip these at 255.
        image = to_eight_bits(np.asarray(upright if is_deep else upright.convert("RGB")))
    if not isinstance(image, np.ndarray):
        raise UnreadableImageError(
            f"Give a path, bytes, an array or a PIL image, not {type(image)}."
        )
    if image.ndim == 2:
        image = np.dstack([image] * 3)
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise UnreadableImageError(
            f"An image array must be (height, width, 3) RGB uint8, not {image.shape} {image.dtype}."
        )
    return image
