"""A TIFF of any size, here or in S3, read a window at a time."""

import contextvars
import copy
import functools
import io
import math
import weakref
from collections import OrderedDict
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import cv2
import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.windows import Window

from dfpn_core.data import rasters
from dfpn_core.data.images import PADDING_GREY, Pixels, resize
from dfpn_core.data.pixels import levels_of
from dfpn_core.data.records import Flags
from dfpn_core.geo.grid import Grid

if TYPE_CHECKING:
    from dfpn_core.location import Location

T = TypeVar("T")

WHOLE_PIXELS = 2**25  # Up to here, one window is as good as many.
_OVERVIEW_PX, _STEP_PX = 4096, 2048
_CHUNK_BYTES, _LEAST_KEPT_BYTES = 2**20, 2**26
# The next row of tiles needs some of this row's bytes again. They are kept if they fit.
_ROWS_KEPT, _MOST_KEPT_BYTES = 3072, 2**29
_LEAST_HOLE = np.ones((33, 33), np.uint8)
_SAMPLES_A_SIDE, _SAMPLE_PX = 12, 256


class Orthomosaic:
    """Indexed like an image's array, at the size that `scaled` gives it."""

    nbytes = _MOST_KEPT_BYTES

    def __init__(self, file: "Path | Location") -> None:
        # rasterio finds an opener through the context of the thread that gave it.
        self._context, self._kept_bytes = contextvars.copy_context(), _LEAST_KEPT_BYTES
        source: Any = file if isinstance(file, Path) else "map.tif"
        remote = None if isinstance(file, Path) else _Remote(file)
        opener = remote and remote.open
        # Stored overviews may have been made in any way, and so would change the boxes.
        self._raster = raster = self._call(
            lambda: rasterio.open(source, driver="GTiff", opener=opener, OVERVIEW_LEVEL="NONE")
        )
        # Left to the collector, it would be closed through an opener that is gone, and crash.
        weakref.finalize(self, self._context.run, raster.close)
        self._original: Orthomosaic | None = None
        self.grid = self._call(lambda: Grid.of(raster))
        self.width, self.height = int(raster.width), int(raster.height)
        self.bands, self.shape = rasters.bands_of(raster), (self.height, self.width, 3)
        if raster.block_shapes[0][1] == self.width:  # Every tile of a row needs the same strips.
            pixel_bytes = raster.count * np.dtype(raster.dtypes[0]).itemsize + 1
            self._kept_bytes += min(_ROWS_KEPT * self.width * pixel_bytes, _MOST_KEPT_BYTES)
        elif remote:
            remote.keep(_ROWS_KEPT / self.height)
        shrink = min(1, _OVERVIEW_PX / max(self.shape))
        self._overview = np.zeros(
            (*(math.ceil(side * shrink) for side in self.shape[:2]), 3), np.uint8
        )
        self._is_read = [False]  # Like the overview, it is shared with scaled copies.

    def scaled(self, width: int, height: int) -> "Orthomosaic":
        scaled = copy.copy(self)
        scaled.shape, scaled._original = (height, width, 3), self  # The file stays open with it.
        return scaled

    def overview(self) -> Pixels:
        """A small copy. It was made in passing, if the windows have been read."""
        if not self._is_read[0]:
            for top, left in product(*(range(0, side, _STEP_PX) for side in self.shape[:2])):
                self.read((slice(top, top + _STEP_PX), slice(left, left + _STEP_PX)))
        return self._overview

    def read(self, window: tuple[slice, ...], /) -> Pixels:
        """It also fills that part of the overview."""
        (top, bottom, _), (left, right, _) = map(slice.indices, window, self.shape)
        y, x = self.height / self.shape[0], self.width / self.shape[1]
        source = Window(left * x, top * y, (right - left) * x, (bottom - top) * y)
        pixels = self._call(lambda: self._read(source, (bottom - top, right - left), x))
        y, x = np.divide(self._overview.shape[:2], self.shape[:2])
        part = self._overview[
            round(top * y) : round(bottom * y), round(left * x) : round(right * x)
        ]
        if part.size:
            step = max(1, int(0.5 / x))  # A few pixels for each are enough.
            part[:] = resize(pixels[::step, ::step], part.shape[1], part.shape[0])
        self._is_read[0] = (bottom, right) == self.shape[:2]
        return pixels

    __getitem__ = read

    def _read(self, window: Window, size: tuple[int, int], step: float) -> Pixels:
        """What has no data is the grey that models know as nothing."""
        raster, hidden = self._raster, self._hidden(window, size)
        if hidden.all():
            return np.full((*size, 3), PADDING_GREY, np.uint8)
        method = Resampling.average if step > 1 else Resampling.bilinear
        method = Resampling.nearest if raster.colorinterp[0] == ColorInterp.palette else method
        options = {"window": window, "out_shape": size, "resampling": method}
        pixels = rasters.read_pixels(raster, self._levels, **options)
        if hidden.any():
            pixels[hidden] = PADDING_GREY
        return pixels

    def _hidden(self, window: Window, size: tuple[int, int]) -> Flags:
        flags, options = self._raster.mask_flag_enums[0], {"window": window, "out_shape": size}
        if MaskFlags.all_valid in flags:
            return np.zeros(1, bool)
        if MaskFlags.nodata not in flags:
            return np.asarray(self._raster.read_masks(1, **options) == 0)
        hidden = ~self._raster.read_masks(**options).any(axis=0)
        # A white roof or a black shadow may have that value too.
        return cv2.morphologyEx(hidden.view(np.uint8), cv2.MORPH_OPEN, _LEAST_HOLE) > 0

    @functools.cached_property
    def _levels(self) -> tuple[float, float] | None:
        """One stretch for all windows of a deep image, from samples all over it."""
        if self._raster.dtypes[0] == "uint8":
            return None
        windows = [None]
        if self.width * self.height > WHOLE_PIXELS:
            tops, lefts = (
                np.linspace(0, max(0, side - _SAMPLE_PX), _SAMPLES_A_SIDE, dtype=int)
                for side in (self.height, self.width)
            )
            size = min(_SAMPLE_PX, self.width), min(_SAMPLE_PX, self.height)
            windows = [Window(left, top, *size) for top, left in product(tops, lefts)]
        parts = [rasters.read_values(self._raster, window=window) for window in windows]
        return levels_of(*map(np.concatenate, zip(*parts, strict=True)))

    def _call(self, work: Callable[[], T]) -> T:
        def run() -> T:
            # No file beside it is read, since some formats can name other files and hosts.
            settings = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}
            with rasters.as_readable(), rasterio.Env(GDAL_CACHEMAX=self._kept_bytes, **settings):
                return work()

        return self._context.run(run)


class _Remote:
    """A file in S3, of which the latest chunks are kept."""

    def __init__(self, file: "Location") -> None:
        self._file, self._size = file, file.stamp().size
        self._chunks, self._most = OrderedDict[int, bytes](), _LEAST_KEPT_BYTES // _CHUNK_BYTES

    def keep(self, share: float) -> None:
        self._most += int(min(share * self._size, _MOST_KEPT_BYTES)) // _CHUNK_BYTES

    def open(self, name: str, mode: str = "rb") -> io.RawIOBase:
        if name != "map.tif":
            raise FileNotFoundError(name)
        return _Chunked(self._chunk, self._size)

    def _chunk(self, number: int) -> bytes:
        if number not in self._chunks:
            with self._file.reading() as stream:
                self._chunks[number] = stream.read_at(_CHUNK_BYTES, number * _CHUNK_BYTES)
        self._chunks.move_to_end(number)
        if len(self._chunks) > self._most:
            self._chunks.popitem(last=False)
        return self._chunks[number]


class _Chunked(io.RawIOBase):
    """A remote file. GDAL asks for a few bytes at a time, and each request takes milliseconds."""

    def __init__(self, chunk: Callable[[int], bytes], size: int) -> None:
        self._chunk, self._size, self._position = chunk, size, 0

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        parts, end = [], min(self._size, self._position + size if size >= 0 else self._size)
        while self._position < end:
            number, start = divmod(self._position, _CHUNK_BYTES)
            try:
                parts.append(self._chunk(number)[start : start + end - self._position])
            except Exception:  # It cannot pass through GDAL, which reports the short read.
                break
            self._position += len(parts[-1]) or end
        return b"".join(parts)
