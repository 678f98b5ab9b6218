"""Small builders that tests share."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from dfpn_core.data.batches import Batch
from dfpn_core.data.records import Labels, Record, StoredImage
from dfpn_core.detections import Detections
from dfpn_core.models.folder import ModelFolder
from dfpn_core.recipes import load_recipe
from dfpn_core.training.job import TrainingJob
from dfpn_core.training.loop import train
from dfpn_core.training.team import Team

DFPN = str(Path(sys.executable).with_name("dfpn"))
TINY = ("input.min_size_px=96", "batch=4", "steps=6")
TINY_DMFFPN = (*TINY, "start=null", "batch=2", "steps=3", "model.pyramid_width=16")


def labels(boxes=(), classes=None, difficult=None, crowd=None, ignored=()):
    count = len(boxes)
    return Labels(
        np.array(boxes, float).reshape(-1, 4),
        np.array([0] * count if classes is None else classes, np.int64),
        np.array([False] * count if difficult is None else difficult, bool),
        np.array([False] * count if crowd is None else crowd, bool),
        np.array(ignored, float).reshape(-1, 4),
    )


def record(boxes=(), classes=None, size=(640, 512), row_group=0, **flags):
    image = StoredImage("hash", *size, "shard", row_group, 0)
    return Record("image.jpg", "train", "group", image, labels(boxes, classes, **flags))


def detections(boxes, scores, classes=None, names=("car",)):
    return Detections(
        np.array(boxes, float).reshape(-1, 4),
        np.array(scores, float),
        np.array([0] * len(scores) if classes is None else classes, np.int64),
        names,
    )


def batch(images, boxes=(), classes=None, owners=None, ignored=()):
    """A batch with one row of padding in each list. Ignored regions are in the first image."""
    zeros, nothing = [0] * len(boxes), [[0, 0, 0, 0]]
    return Batch(
        images,
        torch.tensor([*boxes, *nothing], dtype=torch.float32),
        torch.tensor([*(classes or zeros), -1]),
        torch.tensor([*(owners or zeros), 0]),
        torch.tensor([*ignored, *nothing], dtype=torch.float32),
        torch.zeros(len(ignored) + 1, dtype=torch.int64),
    )


def write_image(file, size=(64, 48), **options):
    """Noise that follows from the file's path, so that no two images are equal."""
    file.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list("/".join(file.parts[-3:]).encode()))
    Image.fromarray(rng.integers(256, size=(*size[::-1], 3), dtype=np.uint8)).save(file, **options)
    return file


def write_voc(file, objects=(("car", 1, 2, 30, 20),), extra=""):
    items = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for name, x1, y1, x2, y2 in objects
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"<annotation>{extra}{items}</annotation>", "utf-8")
    return file


def tiny_job(dataset, folder, *overrides, recipe=None, minutes=None, start=None):
    return TrainingJob(
        key="key",
        dataset=dataset.path,
        recipe=recipe or load_recipe("dfpn-n", [*TINY, *overrides]),
        minutes=minutes,
        start=start,
        folder=folder,
        cache_folder=folder / "cache",
        cache_limit_bytes=10**8,
    )


def finish(job):
    for _ in train(job, Team()):
        pass
    return ModelFolder(job.model_folder)


def sets(*overrides):
    return [part for override in overrides for part in ("--set", override)]


def dfpn(*arguments, cwd=None, prefix=(), **environment):
    """Run the installed command."""
    return subprocess.run(
        [*prefix, DFPN, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
    )


def dfpn_json(*arguments, **options):
    process = dfpn(*arguments, "--json", **options)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)
