"""Images a second over a whole epoch, with loading and augmentation, from a cold image cache."""

import time
from argparse import Namespace
from itertools import chain, count, islice
from pathlib import Path

import torch

from benchmarks import peer_training as peers
from benchmarks.inputs import ingested, subset, write_for_peers
from benchmarks.measure import apart, seconds, table
from dfpn_core.allocator import keep_freed_memory
from dfpn_core.data.batches import TrainingData
from dfpn_core.data.dataset import Dataset
from dfpn_core.device import Compute
from dfpn_core.location import CacheSpace, Location
from dfpn_core.models.build import build_detector
from dfpn_core.models.dfpn.decode import STRIDES, decode
from dfpn_core.models.dfpn.loss import dfpn_losses
from dfpn_core.recipes import built_in_names, load_recipe
from dfpn_core.training.compiling import is_compiled
from dfpn_core.training.learner import Learner
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.team import Team

BATCH, CROWD = peers.BATCH, 900
LONG_RUN_STEPS = 100_000
FEWEST_STEPS = 6  # The first two were loaded before the clock started.
# At such small batches on a CPU, Muon would cost more than the network.
ON_THIS_DEVICE = () if torch.cuda.is_available() else ("optimiser.kind=adamw",)
# Whole images at 640, as the peers take them, with the default recipe's optimiser and averaging.
DFPN_M = "dfpn-m", f"batch={BATCH}", "input={kind: letterbox, size_px: 640, zoom: [0.5, 1.5]}"
DFPN_M += ON_THIS_DEVICE
CROWDED = *DFPN_M, "input.zoom=[1, 1]"
DMFFPN = (
    "dmffpn-r50",
    f"batch={BATCH // 2}",
    f"input={{kind: short_side, size_px: {peers.SHORT_SIDE_PX}}}",
)
DMFFPN += ON_THIS_DEVICE
HEADER = "Trainer", "Images a second", "Ours is faster by"


def dfpn_m(arguments: Namespace, scratch: Path) -> None:
    """DFPN-M at 640 and batch 4, on VisDrone's real density."""
    index, folder = _prepared(arguments, scratch / "real", arguments.images)
    _compare(
        "DFPN-M",
        apart(epoch, index, scratch, DFPN_M)[0],
        {
            "Megvii's YOLOX-M": (peers.megvii, folder, False),
            "The same at our precision": (peers.megvii, folder, True),
            "Ultralytics' YOLO11m": (peers.ultralytics, folder, False),
            "The same on every core": (peers.ultralytics, folder, True),
        },
    )


def crowded(arguments: Namespace, scratch: Path) -> None:
    """The same with 900 boxes in every image; Megvii's cap of 120 is lifted, and mosaic is off."""
    index, folder = _prepared(arguments, scratch / "crowded", arguments.images // 8, CROWD)
    ours = apart(epoch, index, scratch, CROWDED)[0]
    peer_runs = {
        "Megvii's YOLOX-M": (peers.megvii, folder, False, CROWD),
        "The same at our precision": (peers.megvii, folder, True, CROWD),
    }
    _compare("DFPN-M", ours, peer_runs)
    own, with_backward = apart(_losses, index, scratch)
    theirs = apart(peers.megvii_losses, folder, CROWD)
    print()
    table(
        ["Assignment and loss", "Ms an image", "Ours is faster by", "Of our step"],
        [
            ("DFPN-M, forward", 1000 * own, "", f"{own * ours:.1%}"),
            ("DFPN-M, and backward", 1000 * with_backward, "", f"{with_backward * ours:.1%}"),
            ("Megvii's, forward", 1000 * theirs, theirs / own, ""),
        ],
    )


def dmffpn(arguments: Namespace, scratch: Path) -> None:
    """DMFFPN and Faster R-CNN on ResNet-50, whole images with a short side of 512, batch 2."""
    index, folder = _prepared(arguments, scratch / "two-stage", arguments.images // 8)
    peer_runs = {
        "torchvision's Faster R-CNN": (peers.faster_rcnn, folder, False),
        "The same at our precision": (peers.faster_rcnn, folder, True),
    }
    _compare("DMFFPN", apart(epoch, index, scratch, DMFFPN)[0], peer_runs)


def waiting(arguments: Namespace, scratch: Path) -> None:
    """The share of each recipe's steps spent waiting for data, over ten seconds or six steps."""
    index, _ = _prepared(arguments, scratch / "waiting", arguments.images)
    names = (
        name for name in built_in_names() if not load_recipe(name).search and "uavdt" not in name
    )
    runs = ((name, apart(epoch, index, scratch / name, (name,), 10)) for name in names)
    table(
        ["Recipe", "Images a second", "Waiting"],
        ((name, rate, f"{share:.1%}") for name, (rate, share) in runs),
    )


def _prepared(
    arguments: Namespace, folder: Path, images: int, boxes: int | None = None
) -> tuple[Location, Path]:
    dataset = ingested(subset(arguments.data, folder / "source", images, boxes), folder)
    return dataset.location, write_for_peers(folder / "peers", dataset)


def _compare(name: str, ours: float, peer_runs: dict[str, tuple]) -> None:
    rates = ((peer, apart(*run)) for peer, run in peer_runs.items())
    table(HEADER, chain([(name, ours, "")], ((peer, rate, ours / rate) for peer, rate in rates)))


def _data(index: Location, scratch: Path, recipe: tuple[str, ...]):
    settings = load_recipe(recipe[0], recipe[1:])
    return TrainingData(
        Dataset.open(index), settings, CacheSpace(scratch / "cache", 10**10)
    ), settings


def epoch(
    index: Location, scratch: Path, recipe: tuple[str, ...], longest_s: float = 1e9, steps: int = 0
) -> tuple[float, float]:
    """Images a second and the share spent waiting, after the steps that build the kernels."""
    keep_freed_memory()
    (data, settings), compute = _data(index, scratch, recipe), Compute.choose()
    learner = Learner(
        build_detector(settings.model, len(data.dataset.classes)), settings, compute, Team()
    )
    timeline, waited = Timeline(settings, LONG_RUN_STEPS), 0.0
    if is_compiled(settings, compute, timeline.steps, None):
        learner.detector.compile_network()
    # Endless, so that the time holds as many loads as steps.
    feed = learner.feed(data, count())
    for passes in islice(feed, peers.WARM_UP_STEPS):
        learner.step(0, timeline, passes)
    compute.synchronise()
    start = asked = time.perf_counter()
    for step, passes in enumerate(islice(feed, steps or data.order.steps_a_pass), start=1):
        waited += time.perf_counter() - asked
        learner.step(step, timeline, passes)
        if (asked := time.perf_counter()) - start > longest_s and step >= FEWEST_STEPS:
            break
    compute.synchronise()
    took = time.perf_counter() - start
    return step * settings.batch / took, waited / took


def _losses(index: Location, scratch: Path) -> tuple[float, float]:
    """Seconds an image from the heads' maps to the losses; and back to the maps."""
    keep_freed_memory()
    (data, settings), device = _data(index, scratch, CROWDED), Compute.choose().device
    batch = data.load(0, range(BATCH)).to(device)
    maps = [
        torch.randn(BATCH, 640 // s, 640 // s, 15, device=device, requires_grad=True)
        for s in STRIDES
    ]

    def total() -> torch.Tensor:
        return sum(dfpn_losses(decode(maps), batch, settings.model).sums.values()).sum()

    return seconds(total, 3) / BATCH, seconds(lambda: total().backward(), 3) / BATCH


PARTS = dfpn_m, crowded, dmffpn, waiting
