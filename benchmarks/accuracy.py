"""What a training budget buys."""

import statistics
from argparse import Namespace
from pathlib import Path

from benchmarks.measure import dfpn, table
from dfpn_core.evaluation.protocols import FEWEST_BOXES


def dfpn_n(arguments: Namespace, scratch: Path) -> None:
    """`dfpn train --recipe dfpn-n --minutes M`, then val under `coco`."""

    def rows():
        runs = []
        for seed in range(arguments.seeds):
            data = ("--data", arguments.data)
            options = ("--minutes", arguments.minutes, "--set", f"seed={seed}")
            trained = dfpn(scratch / "home", "train", *data, "--recipe", "dfpn-n", *options)
            scores = dfpn(
                scratch / "home",
                "evaluate",
                *data,
                "--model",
                trained.result["model"],
                "--protocol",
                "coco",
            ).result
            common = [
                one["AP"]
                for name, one in scores["classes"].items()
                if scores["objects"][name] >= FEWEST_BOXES
            ]
            figures = scores["metrics"]["AP"], scores["metrics"]["AP50"], statistics.fmean(common)
            runs.append([100 * figure for figure in figures])
            yield seed, trained.result["steps"], trained.seconds, *runs[-1]
        yield "Median", "", "", *map(statistics.median, zip(*runs, strict=True))

    table(["Seed", "Steps", "Seconds", "AP", "AP50", "AP of the common classes"], rows())


PARTS = (dfpn_n,)
