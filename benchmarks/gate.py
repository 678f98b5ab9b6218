"""How often the gate promotes a challenger whose true quality is known."""

from argparse import Namespace
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks import simulated
from benchmarks.inputs import ingested
from benchmarks.measure import table
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.series import block_length
from dfpn_core.data.records import UNKNOWN_FLIGHT, Labels, Record
from dfpn_core.data.splits import held_out_images, selection_images
from dfpn_core.evaluation.bootstrap import resampling_units
from dfpn_core.evaluation.gate import Contestant, GateSettings, judge
from dfpn_core.evaluation.protocols import common_ap

TRIALS, SPREAD = 200, 0.05
FIRST_SEED = 2000  # The rules were chosen on the seeds below it.
_FRAMES = 12  # Of a made-up flight, on average.


def on_visdrone(arguments: Namespace, scratch: Path) -> None:
    """200 seeded trials a row. Two models err independently, but each alike within a sequence."""
    val, test = (_split(arguments, scratch, name) for name in ("val", "test-dev"))

    def rows():
        for name, dataset in ("test-dev", test), ("val", val):
            records = list(dataset.records)
            skill, units = _skill_for(2, records, dataset.classes), resampling_units(records)[1]
            trial = partial(_is_promoted, records, dataset.classes)
            shares = (_share(partial(trial, {"": gain})) for gain in (0, skill))
            yield name, units, 2 * SPREAD / skill, *shares

    table(["Judged on", "Resampled", "Spread in AP", "As good", "2 AP better"], rows())


def best_of_many(arguments: Namespace, scratch: Path) -> None:
    """The best of 13 equal models on one half of val meets an equal champion on the other."""
    val = _split(arguments, scratch, "val")
    share = _share(
        partial(_is_best_promoted, selection_images(val), held_out_images(val), val.classes)
    )
    table(["Resampled", "Promoted"], [(resampling_units(held_out_images(val))[1], share)])


def _is_best_promoted(
    choosing: list[Record], judging: list[Record], classes: tuple[str, ...], seed: int
) -> bool:
    rng, count = np.random.default_rng([seed, 1]), len(choosing)
    champion, *entrants = (
        simulated.detections(choosing + judging, classes, 0, rng, spread=SPREAD) for _ in range(14)
    )
    best = max(entrants, key=lambda found: common_ap(choosing, found[:count], classes))
    rivals = Contestant(2, classes, best[count:]), Contestant(1, classes, champion[count:])
    return judge(judging, *rivals, GateSettings()).verdict == "promoted"


def small_sets(arguments: Namespace, scratch: Path) -> None:
    """200 trials a cell, or 100 above 100 images. Each draws its images from VisDrone val."""
    val = _split(arguments, scratch, "val")
    pools = {boxes: _thinned(val, boxes) for boxes in (3, 30)}
    skill_for = cache(lambda gain, boxes: _skill_for(gain, pools[boxes], val.classes))

    def share(pool, sources, in_flights, skills):
        trial = partial(_on_drawn_images, pool, val.classes, sources, in_flights, skills)
        usual = TRIALS if sum(sources.values()) <= 100 else TRIALS // 2
        return _share(trial, arguments.trials or usual)

    def each_case(sources, gains):
        for in_flights, boxes in product((True, False), pools):
            skills = {name: skill_for(gain, boxes) for name, gain in gains.items()}
            yield share(pools[boxes], sources, in_flights, skills)

    def rows():
        for images, count in product((10, 25, 100, 500), (1, 3)):
            sources = dict(zip("abc", map(len, np.array_split(range(images), count)), strict=False))
            yield "As good", images, count, *each_case(sources, {})
            if images == 25:
                yield "20 AP better", images, count, *each_case(sources, {"": 20})
        for others in [50], [200, 200]:
            sources = dict(zip("abc", [50, *others], strict=False))
            challenger = "10 AP worse on 50 images, 20 better on the rest"
            yield (
                challenger,
                50 + sum(others),
                len(sources),
                *each_case(sources, {"": 20, "a": -10}),
            )
        yield (
            "As good on 200 images, 20 AP better on 25",
            225,
            2,
            *each_case({"a": 200, "b": 25}, {"b": 20}),
        )

    cases = [f"{kind}, {boxes} objects" for kind, boxes in product(("Flights", "Flat"), pools)]
    table(["Challenger", "Images", "Sources", *cases], rows())


def _split(arguments: Namespace, scratch: Path, name: str) -> Dataset:
    return ingested(next(arguments.data.glob(f"*-{name}")), scratch)


def _thinned(dataset: Dataset, boxes: int) -> list[Record]:
    rng, records = np.random.default_rng(0), []
    for record in dataset.records:
        own = record.labels
        kept = rng.permutation(len(own.boxes))[:boxes]
        objects = (column[kept] for column in (own.boxes, own.classes, own.difficult, own.crowd))
        records.append(replace(record, labels=Labels(*objects, own.ignored, own.undeclared)))
    return records


def _skill_for(points: float, records: list[Record], classes: tuple[str, ...]) -> float:
    """The simulated model's skill that gains so much AP."""

    def ap(skill: float) -> float:
        rngs = map(np.random.default_rng, range(4))
        found = (simulated.detections(records, classes, skill, rng, spread=0) for rng in rngs)
        return 100 * float(np.mean([common_ap(records, one, classes) for one in found]))

    skills = np.array([0, 0.2, 0.6, 1.2]) * np.sign(points)
    gains = np.array(list(map(ap, skills)))
    return float(np.interp(abs(points), abs(gains - gains[0]), skills))


def _share(trial: Callable[[int], bool], trials: int = TRIALS) -> str:
    with ProcessPoolExecutor() as pool:
        seeds = range(FIRST_SEED, FIRST_SEED + trials)
        return f"{100 * sum(pool.map(trial, seeds, chunksize=trials // 4)) / trials:.1f}%"


def _on_drawn_images(
    pool: list[Record],
    classes: tuple[str, ...],
    sources: dict[str, int],
    in_flights: bool,
    skills: dict[str, float],
    seed: int,
) -> bool:
    """In flights, a model's skill varies by flight; flat, by image, which ingest puts in blocks."""
    rng, records = np.random.default_rng([seed, 2]), []
    drawn = iter(rng.permutation(len(pool)))
    for source, images in sources.items():
        flights = np.sort(rng.integers(max(1, images // _FRAMES), size=images))
        for number, flight in enumerate(flights):
            group = f"{source} {flight if in_flights else number}"
            records.append(replace(pool[next(drawn)], name=str(number), source=source, group=group))
    blocks = None if in_flights else [_in_block(r, sources[r.source]) for r in records]
    return _is_promoted(records, classes, skills, seed, blocks)


def _in_block(record: Record, images: int) -> Record:
    # The judging half of a made val is a tenth of its source.
    block = int(record.name) // block_length(10 * images)
    return replace(record, group=f"{UNKNOWN_FLIGHT} {block}")


def _is_promoted(
    records: list[Record],
    classes: tuple[str, ...],
    skills: dict[str, float],
    seed: int,
    as_shown: list[Record] | None = None,
) -> bool:
    """`skills` are the challenger's by source, with the others' under the empty name."""
    rng, challenger = np.random.default_rng([seed, 1]), []
    champion = simulated.detections(records, classes, 0, rng, spread=SPREAD)
    for source in dict.fromkeys(record.source for record in records):
        own = [record for record in records if record.source == source]
        skill = skills.get(source, skills.get("", 0))
        challenger += simulated.detections(own, classes, skill, rng, spread=SPREAD)
    rivals = Contestant(2, classes, challenger), Contestant(1, classes, champion)
    return judge(as_shown or records, *rivals, GateSettings()).verdict == "promoted"


PARTS = on_visdrone, best_of_many, small_sets
