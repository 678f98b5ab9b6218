"""Detections on a dataset's images, from a model or from result files, in the dataset's classes."""

from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import get_args

import dfpn_core
from dfpn_components.cluster.detect import detect
from dfpn_components.context import Context
from dfpn_components.storage.datasets import stored_dataset
from dfpn_core.allocator import keep_freed_memory
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary, Ingested
from dfpn_core.data.records import SPLITS, Record, Split
from dfpn_core.data.renames import later_names
from dfpn_core.detections import Detections
from dfpn_core.errors import UserError
from dfpn_core.evaluation.result_files import read_detections
from dfpn_core.evaluation.unseen import unseen_images
from dfpn_core.models.folder import ModelFolder, SeenImage
from dfpn_core.recipe import DetectionSettings, ProtocolName


def require_known(split: str | None, protocol: str = "aerial") -> None:
    for given, known in (split or "val", SPLITS), (protocol, get_args(ProtocolName)):
        if given not in known:
            raise UserError(f"'{given}' is not one of: {', '.join(known)}.")


def open_split(data: DataSummary, split: Split | None) -> tuple[Dataset, list[Record]]:
    """None is all of them."""
    dataset = Dataset.open(data.uri)
    if records := dataset.split(split) if split else list(dataset.records):
        return dataset, records
    present = [name for name, counts in data.splits.items() if counts.images]
    raise UserError(f"This data has no {split} images. Use --split {' or '.join(present)}.")


def names_of(model: Path, data: DataSummary, dataset: Dataset) -> dict[str, str]:
    """Each of the model's classes, with the name that the data has for it."""
    classes = ModelFolder(model).card.classes if model.is_dir() else dfpn_core.load(model).classes
    later = later_names(classes, None, dataset, data.renamed)
    names = {name: later.get(name, name) for name in classes}
    if not set(names.values()) & set(dataset.classes):
        raise UserError(
            f"The model ({', '.join(classes)}) and the data ({', '.join(dataset.classes)}) share "
            "no class name, so there is nothing to score. --rename gives the data the model's."
        )
    return names


def untrained(
    context: Context, dataset: Dataset, records: Sequence[Record], models: Sequence[Path]
) -> list[Record]:
    """`records` less those that any of the `models` was trained on, unless they are train's."""
    if (split := records[0].split) == "train":
        return list(records)
    seen = [image for model in models for image in _trained_on(context, model)]
    if not (unseen := unseen_images(records, seen, dataset.records)):
        raise UserError(
            f"The model was trained on all {len(records)} {split} images, so their score would "
            "mislead. Give other images, or the options that it was trained with."
        )
    return unseen


def detected(
    context: Context,
    data: DataSummary,
    dataset: Dataset,
    records: Sequence[Record],
    model: Path,
    task: str,
    min_score: float | None = None,
) -> list[Detections]:
    """By default, down to the lowest score that its recipe has for scoring."""
    names, merging_iou = names_of(model, data, dataset), DetectionSettings().nms_iou
    with context.claiming(context.workspace.weights):
        (found,) = detect(context.executor, {task: model}, dataset, records, min_score)
    return [image.renamed(names, merging_iou).as_classes(dataset.classes) for image in found]


def from_files(
    context: Context, data: Ingested, dataset: Dataset, records: Sequence[Record], path: Path
) -> list[Detections]:
    keep_freed_memory()
    note, left_out = context.events.note, {PurePath(one.file).stem for one in data.skipped}
    found = read_detections(path, dataset, records, left_out, note)
    if without := sum(len(image) == 0 for image in found):
        split = records[0].split
        note(f"{path} has no detection for {without} of the {len(records)} {split} images.")
    return found


def _trained_on(context: Context, model: Path) -> list[SeenImage]:
    if not model.is_dir():  # An export does not say.
        return []
    folder = ModelFolder(model)
    seen = folder.seen()
    is_unsaid = any(image.trained is None for image in seen)
    own = stored_dataset(context.workspace, folder.card.data_version) if is_unsaid else None
    chosen = {record.image.sha256 for record in own.split("val")} if own else set()
    return [i for i in seen if (i.sha256 not in chosen if i.trained is None else i.trained)]
