"""What a grown batch costs in accuracy, at equal samples."""

from argparse import Namespace
from pathlib import Path

from benchmarks.accuracy import HEADER, trained_figures
from benchmarks.measure import table

# Eight workers with synchronised batch norm compute what one pass over the whole batch does.
RUNS = {
    "One worker": ["steps=2000"],
    "Eight workers, emulated": ["steps=1000", "batch_growth=2", "micro_batch=48"],
}


def grown(arguments: Namespace, scratch: Path) -> None:
    """`dfpn-n` for the shortest run whose batch grows, keeping its last weights."""

    def rows():
        for seed in range(arguments.seeds):
            for name, settings in RUNS.items():
                changes = *settings, f"seed={seed}", "validation.every_epochs=1000"
                options = (f"--set={change}" for change in changes)
                yield name, seed, *trained_figures(arguments.data, scratch, *options)[1]

    table(["Run", "Seed", *HEADER], rows())


PARTS = (grown,)
