"""Where a photo was taken and where it looks, by its EXIF and DJI's XMP."""

import io
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from dfpn_core.data.records import Floats
from dfpn_core.geometry import projected

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_SHAPES = 5 / 4, 4 / 3, 3 / 2, 16 / 9  # That cameras take.
_MM_IN_UNIT = {2: 25.4, 3: 10, 4: 1, 5: 0.001}  # By EXIF's FocalPlaneResolutionUnit.
# Ten degrees below the horizon. There, one degree's error is a tenth of the distance.
_FARTHEST_HEIGHTS = 5.7
# As an attribute, or as an element, which is how editors save it again.
_DJI_FIELD = re.compile(rb"drone-dji:(\w+)\s*(?:=\s*[\"']|>)\s*([-+]?[0-9]*\.?[0-9]+)\s*[\"'<]")
_Tag, _Gps = ExifTags.Base, ExifTags.GPS


@dataclass(frozen=True)
class Pose:
    height_m: float  # Above the take-off point, which is taken for the ground.
    yaw: float  # In degrees, clockwise from north.
    pitch: float  # -90 is straight down.
    roll: float
    focal_px: float
    width: int
    height: int

    @property
    def to_ground(self) -> Floats:
        """The homography from pixels to metres east and north of the camera, on flat ground."""
        forward_right_down = np.array(
            [[0, 0, self.focal_px], [1, 0, -self.width / 2], [0, 1, -self.height / 2]]
        )
        turned = _turn(self.yaw, 0, 1) @ _turn(self.pitch, 2, 0) @ _turn(self.roll, 1, 2)
        north, east, down = turned @ forward_right_down
        return np.array([east * self.height_m, north * self.height_m, down])

    def on_ground(self, pixels: Floats) -> Floats:
        """NaN for those too near the horizon."""
        points = projected(self.to_ground, pixels)
        is_near = np.linalg.norm(points, axis=-1, keepdims=True) < _FARTHEST_HEIGHTS * self.height_m
        return np.where(is_near, points, np.nan)

    def shows(self, points: Floats) -> Any:
        pixels = projected(np.linalg.inv(self.to_ground), points)
        return ((pixels > 0) & (pixels < (self.width, self.height))).all(axis=-1)


@dataclass(frozen=True)
class Camera:
    longitude: float
    latitude: float
    pose: Pose | None
    lacks: str | None = None  # Why it has no pose.

    @classmethod
    def of(cls, encoded: bytes) -> "Camera | None":
        """None for an image file without a GPS fix."""
        try:
            image = Image.open(io.BytesIO(encoded))
            gps = image.getexif().get_ifd(ExifTags.IFD.GPSInfo)
            longitude = _degrees(gps[_Gps.GPSLongitude], gps[_Gps.GPSLongitudeRef], "E", "W")
            latitude = _degrees(gps[_Gps.GPSLatitude], gps[_Gps.GPSLatitudeRef], "N", "S")
        except (OSError, ValueError, SyntaxError, LookupError, TypeError, ZeroDivisionError):
            return None
        has_fix = gps.get(_Gps.GPSStatus) != "V" and (longitude or latitude)
        if not (has_fix and abs(longitude) <= 180 and abs(latitude) <= 90):
            return None
        pose = _pose(image)
        if isinstance(pose, str):
            return cls(longitude, latitude, None, pose)
        return cls(longitude, latitude, pose)


def _degrees(parts: Any, side: str, positive: str, negative: str) -> float:
    size: float = sum(float(part) / 60**power for power, part in enumerate(parts))
    return size * {positive: 1, negative: -1}[side[0].upper()]


def _pose(image: Image.Image) -> Pose | str:
    """Or what it lacks."""
    found = _DJI_FIELD.findall(image.info.get("xmp", b""))
    dji, exif = {name.decode(): float(value) for name, value in found}, image.getexif()
    lens = exif.get_ifd(ExifTags.IFD.Exif)
    angles = [dji.get(f"Gimbal{axis}Degree") for axis in ("Yaw", "Pitch", "Roll")]
    yaw, pitch, roll = angles
    if dji.get("RelativeAltitude", 0) <= 0:
        return "a height above the ground"
    if yaw is None or pitch is None or angles == [0, 0, 0]:  # Some drones write only zeros.
        return "the gimbal's angles"
    if exif.get(_Tag.Orientation, 1) > 1:
        return "the camera's own orientation, since they were turned"
    taken = _number(lens, _Tag.ExifImageWidth), _number(lens, _Tag.ExifImageHeight)
    shapes = [taken[0] / taken[1]] if all(taken) else []
    is_whole = all(
        _is_near(image.width / image.height, among) for among in (shapes or _SHAPES, _SHAPES)
    )
    if not is_whole:
        return "the camera's whole frame, since they were cropped"
    if not (focal_px := _focal_px(image.size, taken[0] or image.width, lens, dji)):
        return "a focal length"
    return Pose(dji["RelativeAltitude"], yaw, pitch, roll or 0, focal_px, *image.size)


def _is_near(shape: float, shapes: Iterable[float]) -> bool:
    return any(math.isclose(shape, one, rel_tol=0.01) for one in shapes)


def _focal_px(
    size: tuple[int, int], taken_width: float, lens: Mapping[int, Any], dji: Mapping[str, float]
) -> float:
    """By the most exact of what the file says. The photo may have been resized since."""
    zoom = _number(lens, _Tag.DigitalZoomRatio) or 1
    if (calibrated := dji.get("CalibratedFocalLength", 0)) > 0:
        calibrated_width = 2 * dji.get("CalibratedOpticalCenterX", 0) or taken_width
        return zoom * calibrated * size[0] / calibrated_width
    unit_mm = _MM_IN_UNIT.get(lens.get(_Tag.FocalPlaneResolutionUnit, 2), math.inf)
    on_sensor = (
        _number(lens, _Tag.FocalLength) * _number(lens, _Tag.FocalPlaneXResolution) / unit_mm
    )
    equivalent = _number(lens, _Tag.FocalLengthIn35mmFilm) / _FULL_FRAME_DIAGONAL_MM
    sensor_height = size[0] * 3 / 4 if size[0] > 1.7 * size[1] else size[1]  # 16:9 is cut from 4:3.
    return zoom * (
        on_sensor * size[0] / taken_width or equivalent * math.hypot(size[0], sensor_height)
    )


def _number(tags: Mapping[int, Any], tag: int) -> float:
    """Zero if it is unknown, as EXIF has it."""
    try:
        return value if 0 < (value := float(tags[tag])) < math.inf else 0
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return 0


def _turn(degrees: float, start: int, towards: int) -> Floats:
    cos, sin, matrix = math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), np.eye(3)
    matrix[np.ix_([start, towards], [start, towards])] = [[cos, -sin], [sin, cos]]
    return matrix
