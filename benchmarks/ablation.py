"""What the paper's two ideas add."""

import statistics
from argparse import Namespace
from pathlib import Path

from benchmarks.accuracy import coco_figures
from benchmarks.measure import dfpn, table

VARIANTS = "Without SCAM", "With SCAM", "And level supervision"
VALIDATION = "validation={protocol: coco, keep: last, every_epochs: 40}"
SEARCH = "search={onset_shares: [0.6, 0.8], weights: [2, 3]}"


def scam_and_supervision(arguments: Namespace, scratch: Path) -> None:
    """dfpn-n for `--steps`: the common classes' `coco` AP on `--split`.

    Level supervision is the best of a search, whether or not it beat the search's control.
    """

    def row(seed: int) -> tuple[object, ...]:
        settings = VALIDATION, f"steps={arguments.steps}", f"seed={seed}"
        options = f"--data={arguments.data}", "--recipe=dfpn-n", *(f"--set={s}" for s in settings)
        plain = dfpn(scratch / "home", "train", *options, "--set=model.scam=false").result
        search = dfpn(scratch / "home", "tune", *options, f"--set={SEARCH}").result
        best = search["trials"][0]
        scored = (
            ("--model", run["model"], "--split", arguments.split)
            for run in (plain, search["control"], best)
        )
        return (
            seed,
            *(coco_figures(arguments.data, scratch, *one)[-1] for one in scored),
            best["settings"],
        )

    def rows():
        runs = []
        for seed in range(arguments.seeds):
            runs.append(row(seed))
            yield runs[-1]
        yield "Mean", *map(statistics.fmean, list(zip(*runs, strict=True))[1:-1]), ""

    table(["Seed", *VARIANTS, "The best trial"], rows())


PARTS = (scam_and_supervision,)
