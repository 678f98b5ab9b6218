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
    model = "--model", trained.result["model"]
    scores = dfpn(scratch / "home", "evaluate", "--data", data, *model, "--protocol=coco").result
    objects, metrics = scores["objects"], scores["metrics"]
    common = [one["AP"] for name, one in scores["classes"].items() if objects[name] >= FEWEST_BOXES]
    aps = metrics["AP"], metrics["AP50"], statistics.fmean(common)
    return model[1], (trained.result["steps"], trained.seconds, *(100 * ap for ap in aps))


PARTS = (dfpn_n,)
