import dataclasses
import math
import os
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio import Affine, warp

import dfpn_core
from dfpn_core.data.framing import Framing
from dfpn_core.data.images import decode
from dfpn_core.errors import UserError
from dfpn_core.geo import orthomosaic
from dfpn_core.geo.resolution import trained_pixel_m
from dfpn_core.inference import pictures, tiling
from dfpn_core.inference.inputs import open_image, open_map
from dfpn_core.inference.survey import surveyed
from dfpn_core.location import Location
from dfpn_core.writers import ImageResult
from tests.flights import photo, write_geotiff
from tests.support import detections, record

NOISE = np.random.default_rng(0).integers(1, 256, (300, 400, 3), np.uint8)
US_FOOT = 1200 / 3937
# Each with the sides of its pixels on the ground, in metres.
GRIDS = {
    "rotated": ("EPSG:32617", Affine(0.08, 0.06, 5e5, 0.06, -0.08, 3e6), (0.1, 0.1)),
    "geographic": ("EPSG:4326", Affine(1e-6, 0, 10, 0, -1e-6, 60), (0.0558, 0.1114)),
    "feet": ("EPSG:2263", Affine(0.5, 0, 1e6, 0, -0.5, 2e5), (US_FOOT / 2,) * 2),
    "mercator": ("EPSG:3857", Affine(0.2, 0, 0, 0, -0.2, 8399738), (0.1002, 0.1)),
}  # fmt: skip


@pytest.mark.parametrize("name", [*GRIDS, "real"])
def test_places_are_gdals_and_sizes_are_the_grounds(name, request, tmp_path):
    if name == "real":
        (file,), sides = request.getfixturevalue("real_data").glob("geotiff/*.tif"), (0.1, 0.1)
    else:
        crs, transform, sides = GRIDS[name]
        file = write_geotiff(tmp_path / "map.tif", NOISE, crs, transform)
    found = detections([[300, 20, 341, 31]], [0.9])
    (one,) = surveyed([ImageResult("map.tif", "map", found, where=open_image(file).grid)]).objects
    with rasterio.open(file) as raster:
        (x,), (y,) = warp.transform("EPSG:4326", raster.crs, [one.longitude], [one.latitude])
        assert raster.xy(25, 320) == pytest.approx((x, y), abs=raster.res[0] / 20)
    assert (one.width_m, one.height_m) == pytest.approx(np.multiply(sides, (41, 11)), rel=3e-3)


@pytest.fixture
def windowed(monkeypatch):
    """Small images are treated as large ones are."""
    monkeypatch.setattr(orthomosaic, "WHOLE_PIXELS", 0)
    monkeypatch.setattr(pictures, "_MOST_PIXELS_IN_MEMORY", 0)
    monkeypatch.setattr(tiling, "TILE_PX", 448)


@pytest.fixture(scope="module")
def mosaic(scenes):
    images = [np.array(Image.open(file)) for file in sorted(scenes.glob("val/*.jpg"))]
    return np.vstack([np.hstack(images[:2]), np.hstack(images[2:])])[:-3, :-5]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"driver": "COG", "blocksize": 128}, {"interleave": "band"}])
def test_windows_give_the_boxes_of_the_tiled_whole(model, mosaic, windowed, s3, tmp_path, options):
    predictor, file = (
        dfpn_core.load(model.path),
        write_geotiff(tmp_path / "a.tif", mosaic, **options),
    )
    predictor = dataclasses.replace(
        predictor, framing=predictor.framing.model_copy(update={"scale": 1})
    )
    whole, here = predictor.predict([mosaic, file])
    (remote := Location(f"{s3}/a.tif")).copy_from(file)
    (there,) = predictor.stream([open_map(remote).framed(predictor.framing)])
    assert len(whole) > 20
    assert whole.to_json() == here.to_json() == there.to_json()
    assert np.abs(np.subtract(here.draw(), whole.draw(), dtype=int)).mean() < 1


_READ_AND_FORGET = """
import gc, sys
from concurrent.futures import ThreadPoolExecutor
from dfpn_core.geo.orthomosaic import Orthomosaic
from dfpn_core.location import Location

for _ in range(3):
    with ThreadPoolExecutor(1) as pool:
        scaled = pool.submit(Orthomosaic, Location(sys.argv[1])).result().scaled(400, 300)
    gc.collect()
    print(scaled[:300, :400].sum())
"""


@pytest.mark.slow
def test_maps_in_s3_are_closed_without_a_crash(s3, tmp_path):
    (remote := Location(f"{s3}/a.tif")).copy_from(write_geotiff(tmp_path / "a.tif", NOISE))
    ended = subprocess.run(
        [sys.executable, "-c", _READ_AND_FORGET, str(remote)],
        env=os.environ | {"MALLOC_PERTURB_": "165"},  # Freed memory is overwritten.
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, ended.stderr, ended.stdout) == (0, "", f"{NOISE.sum()}\n" * 3)


@pytest.mark.slow
def test_what_a_mask_hides_is_not_looked_at(model, mosaic, windowed, tmp_path):
    mask, predictor, seen = np.zeros(mosaic.shape[:2], bool), dfpn_core.load(model.path), []
    mask[:150, :150] = True

    def network(canvases, settings):
        seen.extend(canvases)
        return predictor.network(canvases, settings)

    network.pixels_a_batch, network.largest = 0, None
    counting = dataclasses.replace(predictor, network=network)
    counting.predict(mosaic)
    all_tiles, seen = len(seen), []
    (found,) = counting.predict(write_geotiff(tmp_path / "a.tif", mosaic, mask=mask))
    assert 0 < found.boxes[:, :2].max() < 150
    assert len(seen) <= all_tiles - 3


def test_a_deep_mosaic_has_one_stretch_in_all_windows(windowed, tmp_path):
    values = (7000 + np.arange(400) * 5 + NOISE[..., 0]).astype(np.uint16)[..., None]
    values[:50] = 0
    file = write_geotiff(tmp_path / "thermal.tif", values, nodata=0)
    picture = open_image(file).picture
    parts = np.hstack([picture[:, :100], picture[:, 100:]])
    assert np.abs(parts.astype(int) - decode(file.read_bytes()))[50:].max() <= 1
    assert (parts[:50] == 114).all()


def test_a_white_roof_is_no_hole_where_white_means_no_data(tmp_path):
    pixels = NOISE // 2
    pixels[:, :80] = pixels[100:120, 200:240] = 255
    picture = open_image(write_geotiff(tmp_path / "a.tif", pixels, nodata=255)).picture
    assert (picture[:, :80] == 114).all()
    assert np.array_equal(picture[:, 80:], pixels[:, 80:])


@pytest.mark.parametrize("is_large", [False, True])
def test_a_map_is_shown_at_the_resolution_of_training(tmp_path, request, is_large):
    if is_large:
        request.getfixturevalue("windowed")
    tile = write_geotiff(tmp_path / "tile.tif", NOISE).read_bytes()
    records, framing = [record(size=(400, 300))] * 3, Framing(scale=0.5)
    assert trained_pixel_m(records, lambda _: tile, framing) == pytest.approx(0.2, rel=1e-3)
    assert trained_pixel_m(records, lambda _: photo((0, 0), 67), framing) == pytest.approx(
        0.2, rel=1e-2
    )
    assert trained_pixel_m(records, lambda _: photo((0, 0), 67, 0, -45), framing) is None

    def shown(pixel_m):
        transform = Affine(pixel_m, 0, 5e5, 0, -pixel_m, 3e6)
        file = write_geotiff(tmp_path / f"{pixel_m}.tif", NOISE, transform=transform)
        return open_image(file).framed(Framing(scale=0.5, pixel_m=0.2)).pixels[:, :]

    assert [shown(m).shape[1] for m in (0.05, 0.1, 0.21, 0.4)] == [100, 200, 400, 800]
    means = NOISE.reshape(75, 4, 100, 4, 3).mean(axis=(1, 3))
    assert math.isclose(np.abs(shown(0.05) - means).max(), 0, abs_tol=1)
    with pytest.raises(UserError, match="pixels cover 10 m"):
        shown(10)
