"""Where a GeoTIFF's pixels lie."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dfpn_core.data.records import Floats
from dfpn_core.geo.earth import WGS84, converted, metres_around
from dfpn_core.geometry import projected


@dataclass(frozen=True)
class Grid:
    crs: str
    transform: tuple[float, ...]  # The rows of the 3x3 matrix from pixels to that system.
    width: int
    height: int

    @classmethod
    def of(cls, raster: Any) -> "Grid | None":
        """None for an open raster that does not say where on Earth it is."""
        crs = raster.crs
        if not crs or not (crs.is_projected or crs.is_geographic) or raster.transform.is_identity:
            return None
        grid = cls(crs.to_wkt(), tuple(raster.transform), raster.width, raster.height)
        try:
            return grid if 0 < grid.pixel_m < math.inf else None
        except Exception:  # Its coordinates are outside its system. GDAL's errors are private.
            return None

    def places(self, pixels: Floats, target: str = WGS84) -> Floats:
        return converted(projected(np.reshape(self.transform, (3, 3)), pixels), self.crs, target)

    @property
    def pixel_sides_m(self) -> Floats:
        """On the ground, at the centre: Mercator's own metres are not the ground's."""
        centre = np.array([self.width, self.height]) / 2
        steps = self.places(centre + np.eye(2), metres_around(*self.places(centre)))
        return np.asarray(np.linalg.norm(steps, axis=1))

    @property
    def pixel_m(self) -> float:
        return math.sqrt(self.pixel_sides_m.prod())
