"""What the paper's two ideas add."""

import statistics
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import dfpn, table
from dfpn_core.scores import Metrics
from dfpn_core.threads import usable_cores

VARIANTS = {
    "Baseline": ["model.scam=false"],
    "SCAM": [],
    # Four fifths into the run, as in the paper.
    "SCAM and level supervision": ["level_supervision.onset_epoch=16"],
}
VALIDATION = "validation={protocol: coco, keep: last, every_epochs: 20}"
METRICS = "AP", "AP50", "AP75"


def scam_and_supervision(arguments: Namespace, scratch: Path) -> None:
    """dfpn-n for `--steps`, on one thread: mean and deviation over the seeds."""

    def train(variant: list[str], seed: int) -> Metrics:
        overrides = VALIDATION, *variant, f"steps={arguments.steps}", f"seed={seed}"
        options = (f"--set={override}" for override in overrides)
        home = scratch / f"home{seed}"
        return dfpn(
            home,
            "train",
            "--data",
            arguments.data,
            "--recipe=dfpn-n",
            *options,
            OMP_NUM_THREADS="1",
        ).result["metrics"]

    def rows():
        for name, variant in VARIANTS.items():
            with ThreadPoolExecutor(usable_cores()) as pool:
                runs = list(pool.map(train, [variant] * arguments.seeds, range(arguments.seeds)))
            scores = [[100 * run[metric] for run in runs] for metric in METRICS]
            spreads = (f"{statistics.mean(s):.1f} ± {statistics.stdev(s):.1f}" for s in scores)
            yield name, *spreads, ", ".join(f"{ap:.1f}" for ap in scores[0])

    table(["Variant", *METRICS, "AP by seed"], rows())


PARTS = (scam_and_supervision,)
