"""The ground resolution of training images, and the scale at which a map then is shown."""

import statistics
from collections.abc import Callable, Sequence

import numpy as np

from dfpn_core.data.framing import Framing
from dfpn_core.data.images import is_tiff
from dfpn_core.data.records import Record
from dfpn_core.errors import UserError
from dfpn_core.geo.camera import Camera
from dfpn_core.geo.grid import Grid

_IMAGES_ASKED = 9
_LEAST_TILT = 75  # In degrees below the horizon. A more oblique photo has no one resolution.
_NEAR_ENOUGH = 0.1  # Training zooms by more than this, and resampling blurs.
_MOST_ENLARGED = 8


def trained_pixel_m(
    records: Sequence[Record], read: Callable[[Record], bytes], framing: Framing
) -> float | None:
    """What a pixel covered as the network saw it, if most of the images say so."""
    count = min(_IMAGES_ASKED, len(records))
    sample = (records[number * len(records) // count] for number in range(count))
    known = [
        pixel_m / framing.scale_for(record.image.width, record.image.height)
        for record in sample
        if (pixel_m := _pixel_m(read(record)))
    ]
    return float(f"{statistics.median(known):.4g}") if 2 * len(known) > count else None


def scale_on(grid: Grid | None, width: int, height: int, framing: Framing) -> float:
    usual = framing.scale_for(width, height)
    if not (grid and framing.pixel_m):
        return usual
    if (scale := grid.pixel_m / framing.pixel_m) > _MOST_ENLARGED:
        raise UserError(
            f"its pixels cover {grid.pixel_m:.3g} m, and the model has learnt from "
            f"{framing.pixel_m:g} m. Export it finer, or check its coordinate system."
        )
    return next((near for near in (1, usual) if abs(scale / near - 1) < _NEAR_ENOUGH), scale)


def _pixel_m(encoded: bytes) -> float | None:
    if is_tiff(encoded):
        from dfpn_core.data import rasters

        with rasters.opened(encoded) as raster:
            if grid := Grid.of(raster):
                return grid.pixel_m
    camera = Camera.of(encoded)
    if camera and (pose := camera.pose) and abs(pose.pitch + 90) <= 90 - _LEAST_TILT:
        return float(pose.height_m / pose.focal_px / np.sin(np.radians(-pose.pitch)))
    return None
