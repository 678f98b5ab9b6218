"""Scoring a model or result files on any split."""

from pathlib import Path

from dfpn_components.context import Context
from dfpn_components.detecting import detected, from_files, open_split, untrained
from dfpn_core.data.ingest.summary import DataSummary, Ingested
from dfpn_core.data.records import Split
from dfpn_core.evaluation.protocols import score
from dfpn_core.evaluation.result_files import write_detections
from dfpn_core.location import Location
from dfpn_core.outputs import OutputFolder
from dfpn_core.recipe import ProtocolName
from dfpn_core.scores import Scores
from dfpn_core.writers import PATTERNS


def score_model(
    context: Context,
    data: DataSummary,
    model: Path,
    split: Split,
    protocol: ProtocolName,
    out: Location | None = None,
) -> Scores:
    """Images that it was trained on are left out, unless `split` is train.

    `out` gets the detections as a VisDrone submission and as COCO results.
    """
    results = out and OutputFolder(out, "evaluate", [PATTERNS["coco"], PATTERNS["visdrone"]])
    dataset, every = open_split(data, split)
    records = untrained(context, dataset, every, [model])
    found = detected(context, data, dataset, records, model, "evaluate")
    if results:
        with results.writing() as folder:
            write_detections(folder, dataset, records, found)
    scores = score(records, found, dataset.classes, protocol, in_parts=True)
    scores.seen_images = len(every) - len(records)
    return scores


def score_files(
    context: Context, data: Ingested, detections: Path, split: Split, protocol: ProtocolName
) -> Scores:
    dataset, records = open_split(data, split)
    found = from_files(context, data, dataset, records, detections)
    return score(records, found, dataset.classes, protocol, in_parts=True)
