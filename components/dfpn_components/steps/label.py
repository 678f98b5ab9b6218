"""Pre-labelling photos and video frames as a set that people then correct."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import BaseModel, PositiveInt

import dfpn_core
from dfpn_components.context import Context
from dfpn_components.storage.datasets import stored_dataset
from dfpn_components.storage.s3 import list_prefix
from dfpn_core.allocator import keep_freed_memory
from dfpn_core.data.model_labels import MARK_FILE, Marks, mark_of
from dfpn_core.inference.gathering import gathered
from dfpn_core.labelling.prelabels import Prelabeller
from dfpn_core.labelling.sets import PATTERNS, Item, SetFormat, SetWriter, require_writable
from dfpn_core.location import Location
from dfpn_core.models.folder import ModelFolder
from dfpn_core.outputs import OutputFolder

_ABOUT = "Model-labelled by dfpn. No person has checked these boxes."


class LabelOptions(BaseModel):
    out: Location
    format: SetFormat
    pick: PositiveInt | None
    every: PositiveInt
    min_score: float | None


class Labelled(BaseModel):
    out: Location
    images: int
    objects: int
    known_images: int  # Not picked, since they are in the model's data.
    errors: list[str]  # Of the inputs that could not be read.


def label(
    context: Context, model: Path, references: Sequence[str], options: LabelOptions
) -> Labelled:
    note = context.events.note
    inputs = gathered(references, note, list_prefix, outside=options.out)
    results = OutputFolder(options.out, "label", [*PATTERNS[options.format], MARK_FILE])
    predictor = dfpn_core.load(model)
    require_writable(options.format, predictor.classes)
    predictor.thresholds(options.min_score)
    keep_freed_memory()
    report = context.events.progress("label")
    labeller = Prelabeller(predictor, inputs, options.min_score, options.every, report)
    items = (
        _picked(context, labeller, model, options.pick) if options.pick else labeller.everything()
    )
    marks, objects = [], 0
    with results.writing() as folder:
        try:
            for item in SetWriter(folder, options.format, predictor.classes, _ABOUT)(items):
                names = [predictor.classes[number] for number in item.labels.classes]
                marks.append(
                    mark_of(hashlib.sha256(item.encoded).hexdigest(), item.labels.boxes, names)
                )
                objects += len(names)
        finally:  # A part of a set is model-labelled too.
            Marks(about=_ABOUT, marks=marks).save(folder, context.workspace.datasets)
    if labeller.known:
        note(f"{labeller.known} images are in the model's data already.")
    if options.pick and len(marks) < options.pick:
        note(f"Only {len(marks)} images are new, and no near-duplicates of each other.")
    return Labelled(
        out=options.out,
        images=len(marks),
        objects=objects,
        known_images=labeller.known,
        errors=list(labeller.errors),
    )


def _picked(context: Context, labeller: Prelabeller, model: Path, count: int) -> Iterator[Item]:
    if not model.is_dir():
        context.events.note("An export does not say what it was trained on, so that may be picked.")
        return labeller.best(count, [], ())
    seen = (folder := ModelFolder(model)).seen()
    own = stored_dataset(context.workspace, folder.card.data_version)
    hashes = {one.sha256 for one in seen} | {r.image.sha256 for r in (own.records if own else ())}
    return labeller.best(count, seen, hashes)
