"""Simulated flights: photos from a known camera, and videos over a still picture."""

import io
import math

import cv2
import numpy as np
import rasterio
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from dfpn_core.geo.camera import Camera
from dfpn_core.inference.survey import surveyed
from dfpn_core.inference.video import Frame, writing_video
from dfpn_core.writers import ImageResult
from tests.support import detections

HOME = -58.4, -34.6  # West and south, so that a lost sign shows.
SIZE, FOCAL_PX = (800, 600), 670.26  # As a 29 mm lens on full frame.
_AXIS_M, _ECCENTRICITY_2 = 6378137, 0.00669437999014


def metres_a_degree():
    """At home, by the ellipsoid's radii of curvature."""
    latitude = math.radians(HOME[1])
    w = math.sqrt(1 - _ECCENTRICITY_2 * math.sin(latitude) ** 2)
    return np.radians([_AXIS_M / w * math.cos(latitude), _AXIS_M * (1 - _ECCENTRICITY_2) / w**3])


def metres_from_home(objects):
    places = np.array([(one.longitude, one.latitude) for one in objects])
    return (places - HOME) * metres_a_degree()


def in_photo(points, camera, height, yaw, pitch, roll=0):
    """Metres east and north -> pixels; NaN behind the camera."""
    east, north = (np.asarray(points, float) - camera).T
    rays = np.column_stack([north, east, np.full(len(east), height)])
    turn = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True)
    forward, right, down = turn.inv().apply(rays).T
    forward[forward <= 0] = np.nan
    return np.column_stack([right, down]) * FOCAL_PX / forward[:, None] + np.divide(SIZE, 2)


def photo(camera, height=None, yaw=0, pitch=-90, roll=0, *, pixels=None, lens=None, xmp=None):
    """A JPEG's bytes, as a DJI drone tags it at `camera`, in metres from home."""
    exif, gps = Image.Exif(), ExifTags.GPS
    longitude, latitude = (
        (int(d), int(d * 60 % 60), round(d * 3600 % 60, 5))
        for d in abs(HOME + np.divide(camera, metres_a_degree())).tolist()
    )
    exif[ExifTags.IFD.GPSInfo] = {
        gps.GPSLongitudeRef: "W",
        gps.GPSLongitude: longitude,
        gps.GPSLatitudeRef: "S",
        gps.GPSLatitude: latitude,
    }
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 29} if lens is None else lens
    fields = {"GimbalYawDegree": yaw, "GimbalPitchDegree": pitch, "GimbalRollDegree": roll}
    fields |= {"FlightYawDegree": 77, "AbsoluteAltitude": 512} | (xmp or {})
    fields |= {} if height is None else {"RelativeAltitude": height}
    text = "".join(f'\n drone-dji:{name}="{value:+.2f}"' for name, value in fields.items())
    image = Image.new("RGB", SIZE) if pixels is None else Image.fromarray(pixels)
    packet = f"<x:xmpmeta><rdf:RDF><rdf:Description{text}/></rdf:RDF></x:xmpmeta>".encode()
    image.save(stream := io.BytesIO(), "JPEG", exif=exif, xmp=packet, quality=95)
    return stream.getvalue()


def sighted(objects, camera, height, yaw, pitch, roll=0, *, gps_error=0, rng=None, **tags):
    """With `rng`, boxes tremble, a tenth are missed, and the tags are a bit off."""
    corners = [np.add(objects, offset) for offset in [(-1, -1), (1, -1), (1, 1), (-1, 1)]]
    outline = np.stack([in_photo(one, camera, height, yaw, pitch, roll) for one in corners])
    boxes = np.hstack([outline.min(axis=0), outline.max(axis=0)])
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    is_shown = ((centres > 0) & (centres < SIZE)).all(axis=1)
    if rng:
        boxes += rng.normal(0, 1, boxes.shape)
        is_shown &= rng.random(len(boxes)) > 0.1
        yaw, height = yaw + rng.normal(0, 1), height * rng.normal(1, 0.01)
    found = detections(boxes[is_shown].clip(0, SIZE * 2), [0.9] * is_shown.sum())
    where = Camera.of(photo(np.add(camera, gps_error), height, yaw, pitch, roll, **tags))
    return ImageResult(f"{camera}.jpg", "", found, where=where), is_shown


def survey_of(share, pitch, seed, field=(80, 60)):
    """Of that share of a grid's places, 5 m apart, with 70% overlap and 2 m of GPS noise."""
    rng, results, is_seen = np.random.default_rng(seed), [], False
    objects = np.mgrid[: field[0] : 5, : field[1] : 5].reshape(2, -1).T
    objects = objects[rng.random(len(objects)) < share]
    for strip, east in enumerate(np.arange(-10, field[0] + 10, 0.3 * 48)):
        for north in np.arange(-15, field[1] + 15, 0.3 * 36):
            noise = {"gps_error": rng.normal(0, 2, 2), "rng": rng}
            result, is_shown = sighted(objects, (east, north), 40, 180 * strip, pitch, **noise)
            results, is_seen = [*results, result], is_seen | is_shown
    return surveyed(results), objects[is_seen]


def write_geotiff(file, pixels, crs="EPSG:32617", transform=None, mask=None, **options):
    transform = transform or rasterio.Affine(0.1, 0, 404_000, 0, -0.1, 3_285_000)
    height, width, count = pixels.shape
    shape = {"width": width, "height": height, "count": count, "dtype": pixels.dtype}
    options = {"driver": "GTiff", "crs": crs, "transform": transform} | options
    with rasterio.open(file, "w", **shape, **options) as raster:
        raster.write(np.moveaxis(pixels, 2, 0))
        if mask is not None:
            raster.write_mask(mask)
    return file


def view(centre, degrees, size):
    """The 3x3 matrix from a still's pixels to those of a frame that looks at `centre`."""
    matrix = cv2.getRotationMatrix2D(tuple(map(float, centre)), degrees, 1)
    matrix[:, 2] += np.divide(size, 2) - centre
    return np.vstack([matrix, [0, 0, 1]])


def write_flight(file, still, views, size, fps=30):
    with writing_video(file) as write:
        for number, matrix in enumerate(views):
            pixels = cv2.warpAffine(
                still, matrix[:2], size, flags=cv2.INTER_CUBIC, borderValue=(114,) * 3
            )
            write(Frame(pixels, number / fps))
    return file
