"""The peers' epochs, in images a second, each with its own loader, optimiser and defaults."""

import csv
import json
import os
import subprocess
import sys
import time
from contextlib import nullcontext, suppress
from itertools import cycle, islice
from pathlib import Path

import torch

from benchmarks.measure import seconds
from dfpn_core.device import Compute
from dfpn_core.threads import usable_cores

BATCH, WARM_UP_STEPS = (16, 10) if torch.cuda.is_available() else (4, 1)
SHORT_SIDE_PX = 512
_WITH_ONE_MORE_CORE = f"""
import os, runpy, sys
os.cpu_count = lambda: {usable_cores() + 1}
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def _precision(half: bool):
    return Compute.choose().autocast() if half else nullcontext()


def _class_count(folder: Path) -> int:
    return len(json.loads((folder / "data.yaml").read_text())["names"])


def _rate(step, batches, count: int, batch: int) -> float:
    """After the steps that build the kernels."""
    for one in islice(batches, WARM_UP_STEPS):
        step(one)
    return count * batch / seconds(lambda: [step(one) for one in islice(batches, count)])


def _megvii(folder: Path, boxes: int | None):
    from yolox.config import YoloxConfig

    config = YoloxConfig.get_named_config("yolox_m")
    config.num_classes = _class_count(folder)
    config.data_num_workers = min(config.data_num_workers, usable_cores())
    config.data_dir = str(folder)
    config.train_ann = "train.json"
    config.train_img_dir = "images/train"
    loader = config.get_data_loader(BATCH, is_distributed=False, no_aug=bool(boxes))
    loader.dataset.preproc.max_labels = boxes or loader.dataset.preproc.max_labels
    return config, config.get_model().to(Compute.choose().device).train(), loader


def megvii(folder: Path, half: bool, boxes: int | None = None, steps: int = 0) -> float:
    """Its trainer needs CUDA, so this takes the steps that its trainer takes."""
    from yolox.utils import ModelEMA

    config, network, loader = _megvii(folder, boxes)
    optimiser = config.get_optimizer(BATCH)
    average = ModelEMA(network, 0.9998)
    device, torch.backends.cudnn.benchmark = Compute.choose().device, True

    def step(batch) -> None:
        with _precision(half):
            loss = network(batch[0].to(device), batch[1].to(device))["total_loss"]
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        average.update(network)

    return _rate(step, iter(loader), steps or len(loader.dataset) // BATCH, BATCH)


def megvii_losses(folder: Path, boxes: int) -> float:
    """Seconds an image in its head's `get_losses`."""
    _, network, loader = _megvii(folder, boxes)
    get_losses, durations = network.head.get_losses, []

    def timed(*arguments, **options):
        durations.append(seconds(lambda: get_losses(*arguments, **options), 3))
        return (torch.zeros(()),) * 6

    network.head.get_losses = timed
    network(*(tensor.to(Compute.choose().device) for tensor in next(iter(loader))[:2]))
    return durations[0] / BATCH


def ultralytics(folder: Path, every_core: bool) -> float:
    """Through its command, by its own clock, which includes the first step and one image of val.

    On a CPU it offers no half precision, and takes one thread fewer than it counts cores.
    """
    settings = {
        "model": "yolo11m.yaml",
        "data": folder / "data.yaml",
        "epochs": 1,
        "batch": BATCH,
        "imgsz": 640,
    }
    settings |= {
        "pretrained": False,
        "plots": False,
        "close_mosaic": 0,
        "project": folder,
        "name": "run",
        "exist_ok": True,
    }
    keep_ultralytics_offline(folder)
    command = [Path(sys.executable).with_name("yolo"), "train"]
    command += [f"{key}={value}" for key, value in settings.items()]
    if every_core:
        command = [sys.executable, "-c", _WITH_ONE_MORE_CORE, *command]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    *_, epoch = csv.DictReader((folder / "run/results.csv").open())
    return len(list((folder / "images/train").iterdir())) / float(epoch["time"])


def ultralytics_steps(folder: Path, steps: int) -> float:
    """Its own trainer's steps, after the warm-up, with all that makes them faster but compiling."""
    keep_ultralytics_offline(folder)
    from ultralytics import YOLO
    from ultralytics.data import utils
    from ultralytics.engine import trainer

    compute, ends = Compute.choose(), []

    def note_time(_) -> None:
        if len(ends) + 1 in (WARM_UP_STEPS, WARM_UP_STEPS + steps):
            compute.synchronise()
        ends.append(time.perf_counter())
        if len(ends) == WARM_UP_STEPS + steps:
            raise _TimedError

    trainer.check_amp = lambda _: True  # It would download a model to try that on.
    utils.check_font = lambda _: None  # It would need matplotlib, though nothing is drawn.
    model = YOLO("yolo11m.yaml")
    model.add_callback("on_train_batch_end", note_time)
    # One long epoch, since each ends with a validation or a checkpoint.
    photos = [f"{photo}\n" for photo in (folder / "images/train").iterdir()]
    (folder / "repeated.txt").write_text(
        "".join(islice(cycle(photos), 2 * BATCH * (WARM_UP_STEPS + steps)))
    )
    data = json.loads((folder / "data.yaml").read_text()) | {"train": "repeated.txt"}
    (folder / "repeated.yaml").write_text(json.dumps(data))
    settings = {"batch": BATCH, "imgsz": 640, "pretrained": False, "deterministic": False}
    with suppress(_TimedError):
        model.train(data=folder / "repeated.yaml", project=folder, plots=False, **settings)
    return steps * BATCH / (ends[-1] - ends[WARM_UP_STEPS - 1])


class _TimedError(Exception):
    """Ends a peer's training."""


def keep_ultralytics_offline(folder: Path) -> None:
    os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(folder))
    (folder / "Ultralytics").mkdir(exist_ok=True)
    (folder / "Ultralytics/Arial.ttf").touch()  # It would download one, though nothing is drawn.


def faster_rcnn(folder: Path, half: bool, steps: int = 0) -> float:
    from torchvision import datasets, models
    from torchvision.transforms import v2

    changes = v2.Compose(
        [v2.ToImage(), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, scale=True)]
    )
    images = datasets.CocoDetection(
        folder / "images/train", folder / "annotations/train.json", transforms=changes
    )
    loader = torch.utils.data.DataLoader(
        datasets.wrap_dataset_for_transforms_v2(images),
        batch := BATCH // 2,
        num_workers=min(4, usable_cores()),
        sampler=[*range(len(images))] * 20,
        collate_fn=list,
        multiprocessing_context="fork",
    )
    device = Compute.choose().device
    network = models.detection.fasterrcnn_resnet50_fpn(
        weights_backbone=None, num_classes=_class_count(folder) + 1, min_size=SHORT_SIDE_PX
    ).to(device)
    optimiser = torch.optim.SGD(network.parameters(), 1e-4, momentum=0.9)

    def step(batch) -> None:
        targets = [
            {key: target[key].to(device) for key in ("boxes", "labels")} for _, target in batch
        ]
        with _precision(half):
            loss = sum(network([image.to(device) for image, _ in batch], targets).values())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    return _rate(step, iter(loader), steps or len(images) // batch, batch)
