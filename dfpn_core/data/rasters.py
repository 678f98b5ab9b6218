"""TIFFs of any depth, band count and layout, read with GDAL."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import cv2
import numpy as np
import rasterio
from PIL import ExifTags, Image
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NodataShadowWarning, NotGeoreferencedWarning, RasterioError

from dfpn_core.data.pixels import (
    Pixels,
    UnreadableImageError,
    levels_of,
    require_few_pixels,
    to_eight_bits,
)

_COLOURS = ColorInterp.red, ColorInterp.green, ColorInterp.blue
_STRUCTURE = "IMAGE_STRUCTURE"

for category in NotGeoreferencedWarning, NodataShadowWarning:
    warnings.filterwarnings("ignore", category=category)
logging.getLogger("rasterio").setLevel(logging.CRITICAL)


def decode(encoded: bytes) -> Pixels:
    with opened(encoded) as raster:
        require_few_pixels(raster.width, raster.height)
        pixels = read_pixels(raster)
    return np.ascontiguousarray(_upright(pixels, orientation(encoded)))


def read_pixels(raster: Any, levels: tuple[float, float] | None = None, **window: Any) -> Pixels:
    """Of an open raster. A deep one is stretched between `levels`, or else by its own values."""
    values, valid = read_values(raster, **window)
    if raster.colorinterp[0] == ColorInterp.palette:
        colours = raster.colormap(1)
        return np.asarray(
            np.array([colours[n][:3] for n in sorted(colours)], np.uint8)[values[..., 0]]
        )
    if values.dtype != np.uint8:
        pixels = to_eight_bits(values, levels or levels_of(values, valid)) * valid
    elif bits := int(raster.tags(1, ns=_STRUCTURE).get("NBITS", 0)):
        pixels = (values * (255 / (2**bits - 1))).round().astype(np.uint8)
    else:
        pixels = values
    pixels = 255 - pixels if raster.tags(ns=_STRUCTURE).get("MINISWHITE") == "YES" else pixels
    bands = [pixels[..., band % pixels.shape[2]] for band in range(3)]
    return np.asarray(cv2.merge(bands), np.uint8).reshape(*pixels.shape[:2], 3)


def read_values(raster: Any, **window: Any) -> tuple[Any, Any]:
    """The bands that are shown, as (H, W, bands), and for a deep raster which values are valid."""
    if raster.dtypes[0].startswith("complex"):
        raise UnreadableImageError("a TIFF of complex numbers: save their magnitude instead")
    bands = _shown_bands(raster)
    values = np.moveaxis(raster.read(bands, **window), 0, -1)
    if values.dtype == np.uint8:
        return values, None
    valid = np.ones((*values.shape[:2], 1), bool)
    if not {MaskFlags.all_valid, MaskFlags.alpha} & set(raster.mask_flag_enums[bands[0] - 1]):
        valid = np.moveaxis(raster.read_masks(bands, **window), 0, -1) > 0
    if ColorInterp.alpha in raster.colorinterp:
        alpha = raster.read(raster.colorinterp.index(ColorInterp.alpha) + 1, **window)[..., None]
        # What GDAL calls alpha is often near infrared, which is no mask.
        if ((alpha == 0) | (alpha == alpha.max())).mean() > 0.9 and alpha.any():
            valid = valid & (alpha > 0)
    return values, valid


def bands_of(raster: Any) -> int:
    return sum(meaning != ColorInterp.alpha for meaning in raster.colorinterp)


def orientation(encoded: bytes) -> int:
    """As EXIF numbers them. GDAL passes over it."""
    with suppress(Exception):  # Pillow has no one error for a directory that it cannot read.
        (tags := Image.Exif()).load_from_fp(io.BytesIO(encoded))
        return int(tags.get(ExifTags.Base.Orientation, 1))
    return 1


@contextmanager
def opened(encoded: bytes) -> Iterator[Any]:
    # No other driver, since some formats can name other files and hosts.
    with (
        as_readable(),
        rasterio.Env(),
        rasterio.MemoryFile(encoded) as file,
        file.open("GTiff") as raster,
    ):
        yield raster


@contextmanager
def as_readable() -> Iterator[None]:
    try:
        yield
    except RasterioError as error:
        raise UnreadableImageError("not a readable TIFF: it is cut short or damaged") from error


def _shown_bands(raster: Any) -> list[int]:
    """Those that are marked as red, green and blue; or else the first three, or the first."""
    meanings = raster.colorinterp
    if set(_COLOURS) <= set(meanings):
        return [meanings.index(colour) + 1 for colour in _COLOURS]
    return [1, 2, 3] if raster.count >= 3 and ColorInterp.alpha not in meanings[:3] else [1]


def _upright(pixels: Pixels, code: int) -> Pixels:
    if code in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if code in (3, 4, 7, 8) else 1, :: -1 if code in (2, 3, 6, 7) else 1]
