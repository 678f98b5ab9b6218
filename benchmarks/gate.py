"""How often the gate promotes a challenger whose true quality is known."""

from argparse import Namespace
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import simulated
from benchmarks.inputs import ingested
from benchmarks.measure import table
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.records import Record
from dfpn_core.data.splits import halves
from dfpn_core.evaluation.bootstrap import resampling_units
from dfpn_core.evaluation.gate import Contestant, GateSettings, judge
from dfpn_core.evaluation.protocols import score

TRIALS, SPREAD = 200, 0.05


def calibration(arguments: Namespace, scratch: Path) -> None:
    """200 seeded trials a row. Two models err independently, but each alike within a sequence."""
    val, test = (
        ingested(next(arguments.data.glob(f"*-{name}")), scratch) for name in ("val", "test-dev")
    )

    def rows():
        for name, dataset, spreads in (
            ("test-dev", test, [SPREAD]),
            ("val", val, [SPREAD, 2 * SPREAD]),
        ):
            points = _points_a_skill(dataset)
            for spread in spreads:
                yield name, points * spread, "As good", *_share(dataset, 0, spread, 1)
                yield name, points * spread, "2 AP better", *_share(dataset, 2 / points, spread, 1)
        best = "As good, and the best of 13 on the other half"
        yield "Half of val", points * SPREAD, best, *_share(val, 0, SPREAD, 13)

    table(
        ["Judged on", "A model's AP varies by sequence by", "Challenger", "Resampled", "Promoted"],
        rows(),
    )


def _ap(dataset: Dataset, records: list[Record], found: list) -> float:
    return score(records, found, dataset.classes, "aerial").metrics["AP"] or 0


def _points_a_skill(dataset: Dataset) -> float:
    records = list(dataset.records)
    aps = [
        _ap(
            dataset,
            records,
            simulated.detections(records, dataset.classes, skill, np.random.default_rng(seed)),
        )
        for skill in (0, 0.1)
        for seed in range(12)
    ]
    return 100 * (np.mean(aps[12:]) - np.mean(aps[:12])) / 0.1


def _share(dataset: Dataset, skill: float, spread: float, candidates: int) -> tuple[str, str]:
    records = list(dataset.records)
    choosing, judging = halves(records) if candidates > 1 else ([], records)
    trial = partial(_is_promoted, choosing, judging, dataset.classes, skill, spread, candidates)
    with ProcessPoolExecutor() as pool:
        promoted = sum(pool.map(trial, range(TRIALS), chunksize=TRIALS // 8))
    return resampling_units(judging)[1], f"{100 * promoted / TRIALS:.1f}%"


def _is_promoted(
    choosing: list[Record],
    judging: list[Record],
    classes: tuple[str, ...],
    skill: float,
    spread: float,
    candidates: int,
    seed: int,
) -> bool:
    rng, records = np.random.default_rng([seed, 1]), choosing + judging
    champion = simulated.detections(judging, classes, 0, rng, spread=spread)
    entrants = [
        simulated.detections(records, classes, skill, rng, spread=spread) for _ in range(candidates)
    ]
    best = max(
        entrants,
        key=lambda found: (
            choosing and score(choosing, found[: len(choosing)], classes, "aerial").metrics["AP"]
        ),
    )
    rivals = Contestant(2, classes, best[len(choosing) :]), Contestant(1, classes, champion)
    return judge(judging, *rivals, GateSettings()).verdict == "promoted"


PARTS = (calibration,)
