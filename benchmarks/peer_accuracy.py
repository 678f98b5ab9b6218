"""What the same minutes buy from Ultralytics, set up for tiny objects and a CPU."""

import json
import os
from argparse import Namespace
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.accuracy import HEADER, coco_figures, trained_figures
from benchmarks.inputs import ingested, write_yolo_rows
from benchmarks.measure import apart, table
from benchmarks.peer_training import keep_ultralytics_offline
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.images import decode
from dfpn_core.data.views.view import View
from dfpn_core.device import Compute
from dfpn_core.location import Location

TILE_PX, EMPTY_SHARE = 160, 0.05
# Little warm-up, and no augmentation that shrinks tiny objects further.
SETTINGS = {"warmup_epochs": 0.5, "mosaic": 0, "scale": 0.2, "translate": 0.2}
SETTINGS |= {"warmup_bias_lr": 0, "cache": "ram", "val": False, "deterministic": False}
TRIED = (  # The network, its optimiser, rate and batch.
    ("yolo11n", "AdamW", 0.003, 24),
    ("yolo11n", "AdamW", 0.002, 10),
    ("yolo26n", "AdamW", 0.003, 24),
    ("yolo26n", "MuSGD", 0.01, 24),
)


def write_tiles(folder: Path, dataset: Dataset) -> Path:
    """The tiles of train that hold objects, and a few that do not."""
    rng = np.random.default_rng(0)
    for kind in "images", "labels":
        (folder / kind).mkdir(parents=True)
    for number, record in enumerate(dataset.split("train")):
        pixels, (_, width, height, *_) = decode(dataset.read(record)), record.image
        for x, y in product(_starts(width), _starts(height)):
            view = View(np.ones(2), -np.array([x, y], float), TILE_PX, TILE_PX)
            boxes, labels, _ = view.targets(record.labels)
            if len(boxes) or rng.random() < EMPTY_SHARE:
                name, tile = f"{number}-{x}-{y}", pixels[y : y + TILE_PX, x : x + TILE_PX, ::-1]
                cv2.imwrite(str(folder / f"images/{name}.png"), tile)
                write_yolo_rows(folder / f"labels/{name}.txt", boxes, labels, tile.shape[1::-1])
    (folder / "few.txt").write_text(str(next(folder.glob("images/*"))))  # It insists on a val.
    data = {"path": str(folder), "train": "images", "val": "few.txt", "names": dataset.classes}
    (folder / "data.yaml").write_text(json.dumps(data))
    return folder / "data.yaml"


def _starts(length: int) -> np.ndarray:
    return np.linspace(0, max(0, length - TILE_PX), -(-length // TILE_PX), dtype=int)


def peer_results(name: str, settings: dict, tiles: Path, index: Location, folder: Path) -> int:
    """Trains, and writes its boxes on val's whole images to `found.json`. Returns its steps."""
    folder.mkdir()
    keep_ultralytics_offline(folder)
    from ultralytics import SETTINGS as LOGGERS
    from ultralytics import YOLO

    LOGGERS.update(mlflow=False, raytune=False)  # It would find ours, and spend time in them.
    dataset, model, steps, rows = Dataset.open(index), YOLO(f"{name}.yaml"), [], []
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(1))
    model.add_callback("on_train_batch_end", steps.append)
    model.train(
        data=tiles, project=folder, pretrained=False, plots=False, imgsz=TILE_PX, **settings
    )
    model = YOLO(model.trainer.last)
    for record in dataset.split("val"):
        pixels = decode(dataset.read(record))[..., ::-1].copy()
        (found,) = model.predict(pixels, imgsz=pixels.shape[:2], conf=0.001, verbose=False)
        rows += [
            {
                "image_id": record.stem,
                "file_name": record.name,
                "category_id": dataset.class_ids[int(label)],
                "category_name": dataset.classes[int(label)],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "score": score,
            }
            for x1, y1, x2, y2, score, label in found.boxes.data.tolist()
        ]
    (folder / "found.json").write_text(json.dumps(rows))
    return len(steps)


def one_thread(arguments: Namespace, scratch: Path) -> None:
    """Each from scratch for `--minutes` on one thread, then val under `coco`."""
    os.environ["OMP_NUM_THREADS"] = "1"
    data, minutes = arguments.data, arguments.minutes
    dataset = ingested(data, scratch / "store")
    tiles = write_tiles(scratch / "tiles", dataset)

    def rows():
        has_bf16 = Compute.choose().dtype == torch.bfloat16
        for precision in ["bf16"] * has_bf16 + ["fp32"]:  # On a CPU the peers have only fp32.
            options = f"--minutes={minutes}", f"--set=precision={precision}"
            steps, _, *aps = trained_figures(data, scratch, *options)[1]
            yield f"dfpn-n in {precision}", steps, *aps
        for number, (name, optimiser, rate, batch) in enumerate(TRIED):
            if optimiser == "MuSGD" and not has_bf16:
                continue  # It computes in bf16, and takes seconds a step where that is emulated.
            # With `nbs` at the batch, it updates after each.
            own = {"optimizer": optimiser, "lr0": rate, "batch": batch, "nbs": batch}
            settings, folder = SETTINGS | own | {"time": minutes / 60}, scratch / str(number)
            steps = apart(peer_results, name, settings, tiles, dataset.location, folder)
            aps = coco_figures(data, scratch, "--detections", folder / "found.json")
            yield f"{name}, {optimiser} at {rate}, batch {batch}", steps, *aps

    table(["Trainer", HEADER[0], *HEADER[2:]], rows())


PARTS = (one_thread,)
