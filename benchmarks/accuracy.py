"""What a training budget buys."""

import statistics
from argparse import Namespace
from pathlib import Path

from benchmarks.measure import dfpn, table
from dfpn_core.evaluation.protocols import FEWEST_BOXES

HEADER = "Steps", "Seconds", "AP", "AP50", "AP of the common classes"


def dfpn_n(arguments: Namespace, scratch: Path) -> None:
    """`dfpn train --recipe dfpn-n --minutes M`, then val under `coco`."""

    def rows():
        runs = []
        for seed in range(arguments.seeds):
            options = "--minutes", arguments.minutes, "--set", f"seed={seed}"
            runs.append(trained_figures(arguments.data, scratch, *options)[1])
            yield seed, *runs[-1]
        yield "Median", *map(statistics.median, zip(*runs, strict=True))

    table(["Seed", *HEADER], rows())


def trained_figures(data: Path, scratch: Path, *options: object) -> tuple[str, tuple[float, ...]]:
    """One run of `dfpn-n`: its model, and its figures under the `HEADER`."""
    trained = dfpn(scratch / "home", "train", "--data", data, "--recipe=dfpn-n", *options)
    model = trained.result["model"]
    aps = coco_figures(data, scratch, "--model", model)
    return model, (trained.result["steps"], trained.seconds, *aps)


def coco_figures(data: Path, scratch: Path, *scored: object) -> list[float]:
    """The last three of the `HEADER`."""
    scores = dfpn(scratch / "home", "evaluate", "--data", data, *scored, "--protocol=coco").result
    objects, metrics = scores["objects"], scores["metrics"]
    common = [one["AP"] for name, one in scores["classes"].items() if objects[name] >= FEWEST_BOXES]
    return [100 * ap for ap in (metrics["AP"], metrics["AP50"], statistics.fmean(common))]


PARTS = (dfpn_n,)
