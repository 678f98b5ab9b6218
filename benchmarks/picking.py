"""What labelling the images of `dfpn label --pick` gains over labelling some at random."""

import statistics
from argparse import Namespace
from pathlib import Path

import numpy as np

from benchmarks.accuracy import trained_figures
from benchmarks.inputs import ingested
from benchmarks.measure import dfpn, table
from dfpn_core.data.dataset import Dataset

IMAGES, STEPS = 100, 400


def one_seed(dataset: Dataset, seed: int, scratch: Path) -> list[float]:
    """The common classes' AP and the boxes: at first, then with random images, then with picked."""
    train, val = dataset.split("train"), dataset.split("val")
    first, rest = np.split(np.random.default_rng(seed).permutation(len(train)), [IMAGES])
    (pool := scratch / f"pool-{seed}").mkdir()
    for row in rest:
        (pool / f"{row}.jpg").write_bytes(dataset.read(train[row]))

    def trained(rows, *settings: str) -> tuple[str, float, int]:
        records, store = [train[row] for row in rows], dataset.location.parent.parent
        index = Dataset.create(store, dataset.classes, dataset.class_ids, records + val).location
        changes = f"steps={STEPS}", f"seed={seed}", "validation.every_epochs=1000", *settings
        model, figures = trained_figures(index, scratch, *(f"--set={one}" for one in changes))
        return model, figures[-1], sum(len(record.labels.boxes) for record in records)

    model, *figures = trained(first)
    out = scratch / f"picked-{seed}"
    dfpn(scratch / "home", "label", model, pool, "--out", out, "--format=yolo", "--pick", IMAGES)
    picked = [int(file.stem) for file in (out / "images").iterdir()]
    for added in rest[:IMAGES], picked:
        figures += trained([*first, *added], f"start={model}")[1:]
    return figures


def picked_and_random(arguments: Namespace, scratch: Path) -> None:
    """`dfpn-n` trains on 100 images, and from there as long again with 100 more."""
    dataset = ingested(arguments.data, scratch / "store")

    def rows():
        runs = []
        for seed in range(arguments.seeds):
            runs.append(one_seed(dataset, seed, scratch))
            yield seed, *runs[-1]
        yield "Mean", *map(statistics.fmean, zip(*runs, strict=True))

    table(["Seed", "AP at first", "Boxes", "With random", "Boxes", "With picked", "Boxes"], rows())


PARTS = (picked_and_random,)
