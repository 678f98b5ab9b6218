"""The evaluate step, and scoring a model or result files on any split."""

from pathlib import Path

from components.events import note
from components.results import Evaluated, Plan, Trained
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.data.records import Record, Split
from dfpn_core.data.splits import choosing_images
from dfpn_core.errors import UserError
from dfpn_core.evaluation.protocols import score, score_part
from dfpn_core.evaluation.result_files import read_detections, write_detections
from dfpn_core.evaluation.scores import Scores
from dfpn_core.evaluation.stored import load_detections, val_detections_of
from dfpn_core.location import Location
from dfpn_core.recipe import ProtocolName


def evaluate(plan: Plan, trained: Trained) -> Evaluated:
    """Score the model's detections on val under `aerial`, `coco` and its recipe's protocol."""
    dataset, records = _open_split(plan.data, "val")
    found = load_detections(val_detections_of(trained.model), dataset.classes)
    protocols: tuple[ProtocolName, ...] = "aerial", "coco", trained.protocol
    scores = {
        name: score(records, found, dataset.classes, name) for name in dict.fromkeys(protocols)
    }
    choice = score_part(choosing_images(dataset), records, found, dataset.classes, "aerial")
    return Evaluated(**dict(trained), scores=scores, choice=choice)


def score_model(
    data: DataSummary,
    model: Path,
    split: Split,
    protocol: ProtocolName,
    out: Location | None = None,
) -> Scores:
    """`out` gets the detections as a VisDrone submission and as COCO results."""
    from components.detect import detect

    dataset, records = _open_split(data, split)
    (found,) = detect({"evaluate": model}, dataset, records)
    if out:
        write_detections(out, dataset, records, found)
    return score(records, found, dataset.classes, protocol)


def score_files(
    data: DataSummary, detections: Path, split: Split, protocol: ProtocolName
) -> Scores:
    dataset, records = _open_split(data, split)
    found = read_detections(detections, dataset, records)
    if without := sum(len(image) == 0 for image in found):
        note(f"{detections} has no detection for {without} of the {len(records)} {split} images.")
    return score(records, found, dataset.classes, protocol)


def _open_split(data: DataSummary, split: Split) -> tuple[Dataset, list[Record]]:
    dataset = Dataset.open(data.uri)
    if records := dataset.split(split):
        return dataset, records
    present = [name for name, counts in data.splits.items() if counts.images]
    raise UserError(f"This data has no {split} images. Use --split {' or '.join(present)}.")
