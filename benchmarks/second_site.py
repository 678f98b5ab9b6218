"""New sites, which are the folders in the data."""

import statistics
from argparse import Namespace
from itertools import product, starmap
from pathlib import Path

from benchmarks.measure import dfpn, table

_STEPS = 250
_WIDE_ZOOM = "--set=input.zoom=[0.5, 2.5]"


def ways(arguments: Namespace, scratch: Path) -> None:
    """dfpn-n for 250 steps on the old site, then as many again. AP on test, a mean over seeds.

    The first folder is the new site, and the next the old.
    """
    new, old = sorted(one for one in arguments.data.iterdir() if one.is_dir())[:2]

    def train(seed: int, sites: list[Path], *settings: str) -> str:
        options = [f"--set={one}" for one in (f"steps={_STEPS}", f"seed={seed}", *settings)]
        data = (f"--data={site}" for site in sites)
        return dfpn(scratch, "train", *data, "--recipe=dfpn-n", *options).result["model"]

    def row(name: str, models: list[str]) -> tuple[object, ...]:
        both = "evaluate", f"--data={old}", f"--data={new}", "--split=test", "--model"
        scores = [dfpn(scratch, *both, model).result["sources"] for model in models]
        return name, *(
            100 * statistics.fmean(one[site.name]["AP"] for one in scores) for site in (old, new)
        )

    def rows():
        firsts = [train(seed, [old]) for seed in range(arguments.seeds)]
        yield row("The first model", firsts)
        for name, sites, settings in (
            ("Tuned on both", [old, new], ["start={}"]),
            (
                "Tuned on both at a rate of 0.0005",
                [old, new],
                ["start={}", "optimiser.rate=0.0005"],
            ),
            ("Tuned on the new site alone", [new], ["start={}"]),
            ("Both, from scratch", [old, new], []),
        ):
            models = [
                train(seed, sites, *(one.format(first) for one in settings))
                for seed, first in enumerate(firsts)
            ]
            yield row(name, models)

    table(["Model", old.name, new.name], rows())


def unseen(arguments: Namespace, scratch: Path) -> None:
    """`--recipe` with a wide zoom for `--steps` on all sites but one; `coco` AP on each test."""
    sites = sorted(one for one in arguments.data.iterdir() if one.is_dir())
    every = [f"--data={site}" for site in sites]

    def row(left_out: Path, seed: int) -> tuple[object, ...]:
        others = (option for option in every if option != f"--data={left_out}")
        recipe = f"--recipe={arguments.recipe}"
        settings = recipe, f"--set=steps={arguments.steps}", f"--set=seed={seed}"
        model = dfpn(scratch, "train", *others, *settings, _WIDE_ZOOM).result["model"]
        scored = *every, "--split=test", "--protocol=coco", f"--model={model}"
        scores = dfpn(scratch, "evaluate", *scored).result["sources"]
        return left_out.name, seed, *(100 * scores[site.name]["AP"] for site in sites)

    runs = product(sites, range(arguments.seeds))
    table(["Left out", "Seed", *(site.name for site in sites)], starmap(row, runs))


PARTS = ways, unseen
