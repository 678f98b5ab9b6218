"""Ingest's speed and memory, and training's reader at scale."""

import io
import os
import shutil
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.inputs import labels_of, photos
from benchmarks.measure import apart, dfpn, peak_gigabytes, seconds, table
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.images import decode
from dfpn_core.location import CacheSpace, Location
from dfpn_core.threads import usable_cores


def full_size(arguments: Namespace, scratch: Path) -> None:
    """`dfpn ingest`, start-up included, with the files in the page cache."""
    source, files = scratch / "source", photos(arguments.data)
    shutil.copytree(arguments.data, source, copy_function=os.symlink)
    decoding = apart(_decode_all, files)

    def rows():
        yield f"Decoding {len(files)} images alone", decoding, 1.0, ""
        for name in "First ingest", "Unchanged", "1% more images":
            if "more" in name:
                for photo in files[::100]:
                    _add(source, photo, "new", photo.read_bytes())
            timed = dfpn(scratch / "home", "ingest", source)
            yield name, timed.seconds, timed.seconds / decoding, timed.gigabytes

    table(["Work", "Seconds", "Of decoding", "Peak GB"], rows())
    shutil.rmtree(scratch / "home")


def ten_times(arguments: Namespace, scratch: Path) -> None:
    """VisDrone's labels on small images, once and ten times over; then one epoch of batches."""
    pixels = np.random.default_rng(0).integers(256, size=(9, 16, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((256, 192)).save(small := io.BytesIO(), "JPEG")

    def rows():
        for copies in range(1), range(1, 10):
            for photo in photos(arguments.data):
                table_ = np.loadtxt(labels_of(photo), delimiter=",", usecols=range(8), ndmin=2)
                table_[:, :4] /= 8
                text = "".join(
                    ",".join(f"{value:g}" for value in row) + "\n" for row in table_.tolist()
                )
                for copy in copies:
                    _add(scratch / "small", photo, str(copy), small.getvalue(), text)
            timed = dfpn(scratch / f"home{copies.stop}", "ingest", scratch / "small")
            images = sum(split["images"] for split in timed.result["splits"].values())
            yield (
                images,
                timed.seconds,
                timed.gigabytes,
                *apart(
                    _read_an_epoch,
                    timed.result["uri"],
                    scratch,
                    0,
                    ["input.max_size_px=192", "input.min_size_px=192"],
                ),
            )

    table(["Images", "Ingest s", "Peak GB", "Reader s", "Peak GB"], rows())


def from_s3(arguments: Namespace, scratch: Path) -> None:
    """Bytes that one epoch of dfpn-m's batches receives from MinIO, with a cache of a tenth."""
    from tests.servers import Minio

    with Minio(scratch / "s3") as minio:
        os.environ.update(minio.environment)
        uri = dfpn(
            scratch / "home", "ingest", arguments.data, DFPN_STORAGE="s3://dfpn/store"
        ).result["uri"]
        decoded = sum(
            3 * r.image.width * r.image.height for r in Dataset.open(Location(uri)).split("train")
        )
        stored = sum(photo.stat().st_size for photo in photos(arguments.data, "train"))
        before = _loopback_bytes()
        took, peak = apart(_read_an_epoch, uri, scratch, decoded // 10, [])
        received = _loopback_bytes() - before
    table(
        ["Train GB", "Received GB", "Ratio", "Seconds", "Peak GB"],
        [(stored / 1e9, received / 1e9, received / stored, took, peak)],
    )


def _decode_all(files: list[Path]) -> float:
    for file in files:
        file.read_bytes()
    start = time.perf_counter()
    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(lambda file: decode(file.read_bytes()).shape, files))
    return time.perf_counter() - start


def _add(folder: Path, photo: Path, mark: str, encoded: bytes, labels: str | None = None) -> None:
    """Under a new name, with that name after the image's end so that its hash is new."""
    copy = folder / photo.parent.parent.name / "images" / f"{photo.stem}_{mark}.jpg"
    for file in copy, labels_of(copy):
        file.parent.mkdir(parents=True, exist_ok=True)
    copy.write_bytes(encoded + copy.name.encode())
    labels_of(copy).write_text(labels or labels_of(photo).read_text())


def _read_an_epoch(
    uri: str, scratch: Path, cache_bytes: int, changes: list[str]
) -> tuple[float, float]:
    from dfpn_core.data.batches import TrainingData
    from dfpn_core.recipes import load_recipe

    def read() -> None:
        recipe = load_recipe("dfpn-m", changes)
        data = TrainingData(Dataset.open(Location(uri)), recipe, CacheSpace(scratch, cache_bytes))
        for step in range(data.order.steps_a_pass):
            data.load(step, range(recipe.batch))

    return seconds(read), peak_gigabytes()


def _loopback_bytes() -> int:
    return int(Path("/proc/net/dev").read_text().partition("lo:")[2].split()[0])


PARTS = full_size, ten_times, from_s3
