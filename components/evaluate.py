"""The evaluate step, and scoring a model or result files on any split."""

from collections.abc import Sequence
from pathlib import Path

import dfpn_core
from components.events import ProgressReporter, note
from components.results import Data, Evaluated, Trained
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.records import Record, Split
from dfpn_core.data.splits import choosing_images
from dfpn_core.detections import Detections
from dfpn_core.device import keep_freed_memory
from dfpn_core.errors import UserError
from dfpn_core.evaluation.protocols import score, score_part
from dfpn_core.evaluation.result_files import read_detections
from dfpn_core.evaluation.scores import Scores
from dfpn_core.models.folder import ModelFolder
from dfpn_core.recipe import ProtocolName


def evaluate(data: Data, trained: Trained) -> Evaluated:
    """Score the saved model on val, under `aerial`, `coco` and its recipe's protocol."""
    dataset, records = _open_split(data, "val")
    found = detect(ModelFolder(trained.model), dataset, records, "evaluate")
    protocols: tuple[ProtocolName, ...] = "aerial", "coco", trained.protocol
    scores = {
        name: score(records, found, dataset.classes, name) for name in dict.fromkeys(protocols)
    }
    choice = score_part(choosing_images(dataset), records, found, dataset.classes, "aerial")
    return Evaluated(**dict(trained), scores=scores, choice=choice)


def score_model(data: Data, model: ModelFolder, split: Split, protocol: ProtocolName) -> Scores:
    dataset, records = _open_split(data, split)
    if not set(model.card.classes) & set(dataset.classes):
        raise UserError(
            f"The model ({', '.join(model.card.classes)}) and the data "
            f"({', '.join(dataset.classes)}) share no class name, so there is nothing to score."
        )
    found = detect(model, dataset, records, "evaluate")
    return score(records, found, dataset.classes, protocol)


def score_files(data: Data, detections: Path, split: Split, protocol: ProtocolName) -> Scores:
    dataset, records = _open_split(data, split)
    found = read_detections(detections, dataset, records)
    if without := sum(len(image) == 0 for image in found):
        note(f"{detections} has no detection for {without} of the {len(records)} {split} images.")
    return score(records, found, dataset.classes, protocol)


def detect(
    model: ModelFolder, dataset: Dataset, records: Sequence[Record], task: str
) -> list[Detections]:
    keep_freed_memory()
    report, found = ProgressReporter(task), []
    for detections in dfpn_core.load(model.path).predict_records(dataset, records):
        found.append(detections)
        report(len(found), len(records))
    return found


def _open_split(data: Data, split: Split) -> tuple[Dataset, list[Record]]:
    dataset = Dataset.open(data.uri)
    if records := dataset.split(split):
        return dataset, records
    present = [name for name, counts in data.splits.items() if counts.images]
    raise UserError(f"This data has no {split} images. Use --split {' or '.join(present)}.")
