"""Scoring result files, beside pycocotools and hotcoco."""

import importlib
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import simulated
from benchmarks.inputs import ingested, write_coco
from benchmarks.measure import apart, dfpn, seconds, table
from dfpn_core.allocator import keep_freed_memory
from dfpn_core.data.dataset import Dataset
from dfpn_core.evaluation.bootstrap import Bootstrap
from dfpn_core.evaluation.protocols import match_under, score
from dfpn_core.evaluation.result_files import read_detections, write_detections
from dfpn_core.location import Location


def files_to_figures(arguments: Namespace, scratch: Path) -> None:
    """VisDrone val with 500 simulated detections an image; imports are not timed, reading is."""
    val = ingested(next(arguments.data.glob("*-val")), scratch)
    index, found = _write(val, 1, scratch / "once")
    truth = write_coco(scratch / "truth.json", Dataset.open(index).records, val.classes)
    theirs, expected = apart(_peer, "pycocotools", truth, scratch / "once/coco.json")

    def rows():
        yield "pycocotools", theirs, 1.0, expected
        took, ap = apart(_peer, "hotcoco", truth, scratch / "once/coco.json")
        yield "hotcoco", took, theirs / took, ap
        for protocol, results in ("coco", "coco.json"), ("visdrone", "visdrone"):
            took, ap = apart(_ours, index, scratch / "once" / results, protocol)
            yield f"dfpn, {protocol}", took, theirs / took, ap
            timed = dfpn(
                scratch / "home",
                "evaluate",
                "--data",
                index,
                "--detections",
                scratch / "once" / results,
                "--protocol",
                protocol,
            )
            yield (
                "The same as a command, start-up included",
                timed.seconds,
                theirs / timed.seconds,
                "",
            )
        tables = [match_under("aerial", val.records, one, val.classes) for one in (found, found)]
        yield (
            "A bootstrap of two models, 1,000 samples",
            seconds(lambda: Bootstrap(val.records, tables[0]).gains(tables[1])),
            "",
            "",
        )
        large, _ = _write(val, 10, scratch / "ten")
        yield (
            "dfpn, coco, ten times the images",
            apart(_ours, large, scratch / "ten/coco.json", "coco")[0],
            "",
            "",
        )

    table(["Scorer", "Seconds", "Times faster", "AP"], rows())


def _write(val: Dataset, copies: int, folder: Path) -> tuple[Location, list]:
    originals = val.records * copies
    records = [replace(r, name=f"{n:06}.jpg", source_id=n) for n, r in enumerate(originals)]
    dataset = Dataset.create(Location.of(folder), val.classes, val.class_ids, records)
    found = simulated.detections(records, val.classes, 0, np.random.default_rng(0), each=500)
    write_detections(Location.of(folder), dataset, records, found)
    return dataset.location, found


def _ours(index: Location, results: Path, protocol: str) -> tuple[float, str]:
    aps = []
    keep_freed_memory()  # As the command does.

    def work() -> None:
        dataset = Dataset.open(index)
        found = read_detections(results, dataset, dataset.records)
        aps.append(score(dataset.records, found, dataset.classes, protocol).metrics["AP"])

    return seconds(work, 3), f"{aps[0]:.6f}"


def _peer(name: str, truth: Path, results: Path) -> tuple[float, str]:
    coco, evaluation = (
        importlib.import_module(f"{name}.{part}" if name == "pycocotools" else name)
        for part in ("coco", "cocoeval")
    )
    aps = []

    def work() -> None:
        labels = coco.COCO(str(truth))
        scoring = evaluation.COCOeval(labels, labels.loadRes(str(results)), "bbox")
        scoring.evaluate(), scoring.accumulate(), scoring.summarize()
        aps.append(scoring.stats[0])

    return seconds(work, 1 if name == "pycocotools" else 3), f"{aps[0]:.6f}"


PARTS = (files_to_figures,)
