"""The check's stages. Each takes the scratch folder, and returns its figures.

Without a GPU they are so short that they show only that they run.
"""

import json
import platform
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import torch

from benchmarks import peer_training as peers
from benchmarks import prediction as predicting
from benchmarks import training
from benchmarks.gpu_check import BUNDLE
from benchmarks.inputs import ingested, write_for_peers
from dfpn_core.data.framing import Framing
from dfpn_core.device import Compute
from dfpn_core.location import CacheSpace, Location
from dfpn_core.models.folder import ModelFolder
from dfpn_core.recipes import load_recipe
from dfpn_core.threads import usable_cores
from dfpn_core.training.job import TrainingJob
from dfpn_core.training.loop import train
from dfpn_core.training.team import Team

ON_GPU = torch.cuda.is_available()
STEPS, PHOTOS, MINUTES = (60, 96, 1.2) if ON_GPU else (1, 2, 0.1)
_NO_GPU = {"skipped": "There is no GPU."}


def machine(_: Path) -> dict:
    gpus = list(map(torch.cuda.get_device_name, range(torch.cuda.device_count())))
    if not gpus and shutil.which("nvidia-smi"):
        sys.exit("NVIDIA's driver is here, but torch sees no GPU.")
    versions = {name: version(name) for name in ("torch", "torchvision", "timm", "pyarrow")}
    own = {"cores": usable_cores(), "precision": str(Compute.choose().dtype)}
    return {"gpus": gpus, **own, "python": platform.python_version(), **versions}


def data(scratch: Path) -> dict:
    dataset = ingested(BUNDLE / "data", scratch / "store")
    (scratch / "index").write_text(str(dataset.location))
    write_for_peers(scratch / "peers", dataset)
    return {split: len(dataset.split(split)) for split in ("train", "val")}


def tests(_: Path) -> dict:
    return _pytest("not compiled")


def tests_compiled(_: Path) -> dict:
    return _pytest("compiled")


def _pytest(which: str) -> dict:
    folder = BUNDLE.parent / "tests/gpu"
    options = "-qrs", "--tb=short", "-p", "no:cacheprovider", f"--confcutdir={folder}", "-k", which
    process = subprocess.run(
        [sys.executable, "-m", "pytest", folder, *options], stdout=subprocess.PIPE, text=True
    )
    print(process.stdout)
    process.check_returncode()
    *lines, summary = process.stdout.splitlines()
    return {"summary": summary, "skips": [line for line in lines if line.startswith("SKIPPED")]}


def dfpn_training(scratch: Path) -> dict:
    return _ours(scratch, *training.DFPN_M, "compile=never")


def dfpn_training_searched(scratch: Path) -> dict:
    """With cuDNN's search for the fastest kernels, which training leaves off."""
    torch.backends.cudnn.benchmark = True
    return dfpn_training(scratch) if ON_GPU else _NO_GPU


def dfpn_training_replayed(scratch: Path) -> dict:
    return _ours(scratch, *training.DFPN_M, "compile=cuda_graphs") if ON_GPU else _NO_GPU


def dfpn_training_compiled(scratch: Path) -> dict:
    return _ours(scratch, *training.DFPN_M, "compile=always") if ON_GPU else _NO_GPU


def dmffpn_training(scratch: Path) -> dict:
    return _ours(scratch, *training.DMFFPN)


def yolox_training(scratch: Path) -> dict:
    return {"images_a_second": peers.megvii(scratch / "peers", half=True, steps=STEPS)}


def yolo11_training(scratch: Path) -> dict:
    return {"images_a_second": peers.ultralytics_steps(scratch / "peers", STEPS)}


def faster_rcnn_training(scratch: Path) -> dict:
    return {"images_a_second": peers.faster_rcnn(scratch / "peers", half=True, steps=STEPS)}


def prediction(scratch: Path) -> dict:
    """Images a second from files to boxes, with a long side of 640 and random weights."""
    files = sorted((scratch / "peers/images/train").iterdir())[:PHOTOS]
    framing = Framing(long_side_px=predicting.SIDE_PX)
    took = {
        name: predicting.ours(predicting.random_model(scratch, framing, recipe=name), files)
        for name in ("dfpn-m", "dmffpn-r50")
    }
    took["yolox-m"] = predicting.yolox(files, square=False, half=True)
    took["yolo11m"] = predicting.yolo11(files, scratch)
    took["faster-rcnn"] = predicting.faster_rcnn(files)
    return {name: len(files) / seconds for name, seconds in took.items()}


def accuracy(scratch: Path) -> dict:
    """`dfpn-m` from scratch, since the bundle has no room for its start."""
    changes = ["start=null", "optimiser={kind: muon, rate: 0.004, weight_decay: 0.2}"]
    if not ON_GPU:
        changes += ["batch=2", "input.min_size_px=128", "input.max_size_px=128", "model.size=n"]
    job = TrainingJob(
        key="check",
        dataset=_index(scratch),
        recipe=load_recipe("dfpn-m", changes),
        minutes=MINUTES,
        folder=Location.of(scratch / "run"),
    )
    *_, last = train(job, Team(), CacheSpace(scratch / "cache", 10**10))
    metrics = ModelFolder(scratch / "run/model").card.metrics
    figures = {"steps": last.steps, "images_a_second": last.images_per_second}
    return figures | {"AP": metrics["AP"], "AP50": metrics["AP50"]}


def _index(scratch: Path) -> Location:
    return Location((scratch / "index").read_text())


def _ours(scratch: Path, *recipe: str) -> dict:
    rate, waiting = training.epoch(_index(scratch), scratch, recipe, steps=STEPS)
    memory = {"peak_gb": torch.cuda.max_memory_allocated() / 1e9} if ON_GPU else {}
    return {"images_a_second": rate, "waiting_for_data": waiting, **memory}


if __name__ == "__main__":
    stage, folder = sys.argv[1], Path(sys.argv[2])
    (folder / f"{stage}.json").write_text(json.dumps(globals()[stage](folder)))
