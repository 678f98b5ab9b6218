"""Scoring a model or result files on any split."""

from pathlib import Path, PurePath
from typing import get_args

import dfpn_core
from dfpn_components.cluster.detect import detect
from dfpn_components.context import Context
from dfpn_components.storage.datasets import stored_dataset
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary, Ingested
from dfpn_core.data.records import SPLITS, Record, Split
from dfpn_core.data.renames import later_names
from dfpn_core.errors import UserError
from dfpn_core.evaluation.protocols import score
from dfpn_core.evaluation.result_files import read_detections, write_detections
from dfpn_core.evaluation.unseen import unseen_images
from dfpn_core.location import Location
from dfpn_core.models.folder import ModelFolder, SeenImage
from dfpn_core.outputs import OutputFolder
from dfpn_core.recipe import DetectionSettings, ProtocolName
from dfpn_core.scores import Scores
from dfpn_core.writers import PATTERNS


def require_known(split: str, protocol: str) -> None:
    for given, known in (split, SPLITS), (protocol, get_args(ProtocolName)):
        if given not in known:
            raise UserError(f"'{given}' is not one of: {', '.join(known)}.")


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
    dataset, every = _open_split(data, split)
    classes = ModelFolder(model).card.classes if model.is_dir() else dfpn_core.load(model).classes
    names = later_names(classes, None, dataset, data.renamed)
    if not {names.get(name, name) for name in classes} & set(dataset.classes):
        raise UserError(
            f"The model ({', '.join(classes)}) and the data ({', '.join(dataset.classes)}) share "
            "no class name, so there is nothing to score. --rename gives the data the model's."
        )
    seen = [] if split == "train" else _trained_on(context, model)
    records = unseen_images(every, seen, dataset.records)
    if not records:
        raise UserError(
            f"The model was trained on all {len(every)} {split} images, so their score would "
            "mislead. Give other images, or the options that it was trained with."
        )
    with context.claiming(context.workspace.weights):
        (found,) = detect(context.executor, {"evaluate": model}, dataset, records)
    merging_iou = DetectionSettings().nms_iou
    found = [image.renamed(names, merging_iou).as_classes(dataset.classes) for image in found]
    if results:
        with results.writing() as folder:
            write_detections(folder, dataset, records, found)
    scores = score(records, found, dataset.classes, protocol, in_parts=True)
    scores.seen_images = len(every) - len(records)
    return scores


def score_files(
    context: Context, data: Ingested, detections: Path, split: Split, protocol: ProtocolName
) -> Scores:
    dataset, records = _open_split(data, split)
    note = context.events.note
    left_out = {PurePath(one.file).stem for one in data.skipped}
    found = read_detections(detections, dataset, records, left_out, note)
    if without := sum(len(image) == 0 for image in found):
        note(f"{detections} has no detection for {without} of the {len(records)} {split} images.")
    return score(records, found, dataset.classes, protocol, in_parts=True)


def _trained_on(context: Context, model: Path) -> list[SeenImage]:
    if not model.is_dir():  # An export does not say.
        return []
    folder = ModelFolder(model)
    seen = folder.seen()
    is_unsaid = any(image.trained is None for image in seen)
    own = stored_dataset(context.workspace, folder.card.data_version) if is_unsaid else None
    chosen = {record.image.sha256 for record in own.split("val")} if own else set()
    return [i for i in seen if (i.sha256 not in chosen if i.trained is None else i.trained)]


def _open_split(data: DataSummary, split: Split) -> tuple[Dataset, list[Record]]:
    dataset = Dataset.open(data.uri)
    if records := dataset.split(split):
        return dataset, records
    present = [name for name, counts in data.splits.items() if counts.images]
    raise UserError(f"This data has no {split} images. Use --split {' or '.join(present)}.")
