"""Runs benchmarks in turn, and prints Markdown tables under a line that describes the machine."""

import argparse
import importlib
import platform
import re
import tempfile
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch

from dfpn_core.device import Compute
from dfpn_core.threads import usable_cores

ON_VISDRONE = "training", "prediction", "scoring", "gate", "ingest", "commands"
ON_ANY_DATA = "accuracy", "search", "ablation", "second_site", "workers", "verification"
ON_ANY_DATA += "audit", "picking", "exports", "sharing", "tracking", "maps", "peer_accuracy"
PACKAGES = (
    "torch",
    "pycocotools",
    "hotcoco",
    "pixeltable-yolox",
    "ultralytics-opencv-headless",
    "sahi",
)


def describe_machine() -> str:
    compute = Compute.choose()
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    parts = [
        f"{usable_cores()} cores of {cpu[1] if cpu else platform.machine()}",
        str(compute.dtype),
    ]
    parts += [torch.cuda.get_device_name()] if compute.device.type == "cuda" else []
    for name in PACKAGES:
        with suppress(PackageNotFoundError):
            parts.append(f"{name} {version(name)}")
    return ", ".join([*parts, f"Python {platform.python_version()}"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "data",
        type=Path,
        help=f"VisDrone's folder, or any for {', '.join(ON_ANY_DATA)}",
    )
    parser.add_argument("names", nargs="*", default=ON_VISDRONE, metavar="NAME[.PART]")
    images = 2048 if torch.cuda.is_available() else 128
    parser.add_argument("--images", type=int, default=images, help="in a timed epoch")
    parser.add_argument("--minutes", type=float, default=10, help="of each run for accuracy")
    parser.add_argument("--steps", type=int, default=1750, help="of ablation and unseen sites")
    parser.add_argument("--recipe", default="dfpn-n", help="for unseen sites")
    parser.add_argument("--model", type=Path, help="for exports, maps and tracking.panned")
    parser.add_argument("--split", default="val", help="that ablation scores")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, help="in each cell of gate.small_sets")
    arguments = parser.parse_args()
    arguments.data = arguments.data.resolve()
    print(describe_machine(), flush=True)
    for name in arguments.names:
        module, _, part = name.partition(".")
        parts = importlib.import_module(f"benchmarks.{module}").PARTS
        with tempfile.TemporaryDirectory() as scratch:
            for run in (run for run in parts if part in ("", run.__name__)):
                print(f"\n## {module}.{run.__name__}\n\n{run.__doc__}\n", flush=True)
                run(arguments, Path(scratch))


if __name__ == "__main__":
    main()
