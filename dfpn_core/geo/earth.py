"""Between coordinate systems, by GDAL. A place is longitude and latitude in WGS 84."""

import numpy as np

from dfpn_core.data.records import Floats

WGS84 = "EPSG:4326"


def metres_around(longitude: float, latitude: float) -> str:
    """The system whose coordinates are metres east and north of that place."""
    return f"+proj=aeqd +lon_0={longitude:.9f} +lat_0={latitude:.9f} +datum=WGS84 +units=m"


def converted(points: Floats, source: str, target: str = WGS84) -> Floats:
    """(..., 2)."""
    from rasterio import warp  # Photos that stay off the map do not wait for GDAL.

    if not points.size:
        return points
    return np.column_stack(warp.transform(source, target, *points.reshape(-1, 2).T)).reshape(
        points.shape
    )
