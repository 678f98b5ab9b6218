"""A very large orthomosaic in S3, and counts from overlapping photos."""

import math
from argparse import Namespace
from itertools import cycle, product
from pathlib import Path

import numpy as np
import psutil
import rasterio
import rasterio.shutil
from PIL import Image

from benchmarks.measure import dfpn, table
from tests.flights import survey_of
from tests.servers import Minio

SIDE_PX = 45_056


def write_cog(file: Path, photos: list[Path], side: int) -> Path:
    """The photos side by side, again and again."""
    pixels = cycle([np.array(Image.open(photo).convert("RGB"))[:512, :512] for photo in photos])
    place = {"crs": "EPSG:32617", "transform": rasterio.Affine(0.05, 0, 5e5, 0, -0.05, 3e6)}
    blocks = {"tiled": True, "blockxsize": 512, "blockysize": 512, "bigtiff": "yes"}
    with rasterio.open(
        plain := file.with_name("plain.tif"),
        "w",
        "GTiff",
        side,
        side,
        3,
        dtype="uint8",
        **place,
        **blocks,
    ) as raster:
        for top, left in product(range(0, side, 512), repeat=2):
            raster.write(
                np.moveaxis(next(pixels), 2, 0), window=((top, top + 512), (left, left + 512))
            )
    rasterio.shutil.copy(plain, file, "COG", compress="JPEG", quality=90, overviews="NONE")
    plain.unlink()
    return file


def orthomosaic(arguments: Namespace, scratch: Path) -> None:
    """`dfpn predict` with `--model`: the photos in `DATA`, then a COG made of them."""
    photos, home = sorted(arguments.data.rglob("*.jpg")), scratch / "home"
    predict = "predict", arguments.model, "--out", scratch / "out"
    start_up = dfpn(home, *predict, "--no-pictures", photos[0]).seconds
    small = dfpn(home, *predict, "--no-pictures", *photos)
    megapixels = sum(math.prod(Image.open(photo).size) for photo in photos) / 1e6
    (folder := scratch / "map").mkdir()
    size = write_cog(folder / "map.tif", photos[::13], SIDE_PX).stat().st_size
    with Minio(scratch / "s3") as minio:
        address, before = minio.upload(folder), psutil.net_io_counters(pernic=True)["lo"].bytes_recv
        large = dfpn(home, *predict, "--format=geojson", address, **minio.environment)
        read = psutil.net_io_counters(pernic=True)["lo"].bytes_recv - before
    table(
        [
            "Input",
            "Megapixels",
            "A second, less start-up",
            "Peak GB",
            "Objects",
            "Bytes read, of the file's",
        ],
        [
            (
                name,
                pixels,
                pixels / (run.seconds - start_up),
                run.gigabytes,
                sum(len(one["detections"]) for one in run.result),
                share,
            )
            for name, pixels, run, share in (
                ("Photos", megapixels, small, ""),
                ("COG", SIDE_PX**2 / 1e6, large, read / size),
            )
        ],
    )


def overlapping_photos(arguments: Namespace, scratch: Path) -> None:
    """Simulated surveys of a grid of places 5 m apart, on seeds that nothing was chosen on."""

    def rows():
        for share, pitch in product((1, 0.9, 0.4, 0.1), (-90, -45)):
            surveys = [
                survey_of(share, pitch, seed, (120, 100))
                for seed in range(100, 100 + arguments.seeds)
            ]
            errors = [len(survey.objects) / len(objects) - 1 for survey, objects in surveys]
            yield f"{share:.0%}", pitch, ", ".join(f"{error:+.1%}" for error in errors)

    table(["Places taken", "Pitch", "The count's error, by seed"], rows())


PARTS = orthomosaic, overlapping_photos
