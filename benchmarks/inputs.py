"""The benchmarks' inputs, made from a VisDrone folder, in the forms that the peers read."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.data.ingest.run import Ingest
from dfpn_core.data.listing import list_folder
from dfpn_core.data.records import Record
from dfpn_core.location import Location


def ingested(folder: Path, store: Path) -> Dataset:
    return Dataset.open(Ingest(Location.of(store), IngestOptions())([list_folder(folder)]).uri)


def photos(visdrone: Path, split: str = "*") -> list[Path]:
    return sorted(visdrone.glob(f"*-{split}/images/*.jpg"))


def labels_of(photo: Path) -> Path:
    return photo.parent.parent / "annotations" / f"{photo.stem}.txt"


def subset(visdrone: Path, folder: Path, count: int, boxes: int | None = None) -> Path:
    """`count` training photos, evenly spread, and one for val; with `boxes`, that many in each."""
    train = photos(visdrone, "train")
    chosen = [train[number * len(train) // count] for number in range(count)]
    rng = np.random.default_rng(0)
    for photo in [*chosen, photos(visdrone, "val")[0]]:
        copy = folder / photo.relative_to(visdrone)
        for source, target in (photo, copy), (labels_of(photo), labels_of(copy)):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        if boxes:  # Within the smallest of VisDrone's usual photos.
            rows = np.column_stack(
                [
                    rng.integers((0, 0, 10, 10), (900, 490, 50, 50), (boxes, 4)),
                    rng.integers(1, 11, boxes),
                ]
            )
            labels_of(copy).write_text(
                "".join("{},{},{},{},1,{},0,0\n".format(*row) for row in rows)
            )
    return folder


def write_coco(file: Path, records: Sequence[Record], classes: Sequence[str]) -> Path:
    """Images are numbered as the records are."""
    objects = [
        {
            "image_id": number,
            "category_id": label + 1,
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "area": (x2 - x1) * (y2 - y1),
        }
        for number, record in enumerate(records)
        for label, (x1, y1, x2, y2) in zip(
            record.labels.classes.tolist(), record.labels.boxes.tolist(), strict=True
        )
    ]
    content = {
        "images": [
            {"id": n, "file_name": r.name, "width": r.image.width, "height": r.image.height}
            for n, r in enumerate(records)
        ],
        "categories": [
            {"id": number, "name": name} for number, name in enumerate(classes, start=1)
        ],
        "annotations": [
            one | {"id": number, "iscrowd": 0} for number, one in enumerate(objects, start=1)
        ],
    }
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))
    return file


def write_yolo_rows(file: Path, boxes: np.ndarray, labels: np.ndarray, size: Sequence[int]) -> None:
    first, last = np.split((boxes / np.tile(size, 2)).clip(0, 1), 2, axis=1)
    np.savetxt(file, np.column_stack([labels, (first + last) / 2, last - first]), "%g")


def write_for_peers(folder: Path, dataset: Dataset) -> Path:
    """`images/SPLIT/`, with labels for Ultralytics and as `annotations/SPLIT.json`."""
    for split in "train", "val":
        write_coco(folder / f"annotations/{split}.json", dataset.split(split), dataset.classes)
        for kind in "images", "labels":
            (folder / kind / split).mkdir(parents=True)
        for record in dataset.split(split):
            (folder / "images" / split / record.name).write_bytes(dataset.shards.read(record.image))
            file, labels = folder / "labels" / split / f"{record.stem}.txt", record.labels
            write_yolo_rows(file, labels.boxes, labels.classes, record.image[1:3])
    settings = {
        "path": str(folder),
        "train": "images/train",
        "val": "images/val",
        "names": dataset.classes,
    }
    (folder / "data.yaml").write_text(json.dumps(settings))
    return folder
