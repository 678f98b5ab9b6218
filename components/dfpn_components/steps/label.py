"""Pre-labelling photos and video frames as a set that people then correct."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

from pydantic import BaseModel, PositiveInt

import dfpn_core
from dfpn_components.context import Context
from dfpn_components.storage.datasets import stored_dataset
from dfpn_components.storage.s3 import list_prefix
from dfpn_core.allocator import keep_freed_memory
from dfpn_core.data.model_labels import MARK_FILE, Marks
from dfpn_core.errors import UserError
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
    """A model-labelled set."""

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
    if not (first := next(items, None)):  # An earlier set stays.
        raise UserError(
            "\n".join(labeller.errors) or "All of these are in the model's data already."
        )
    marks, images, objects = Marks(about=_ABOUT), 0, 0
    with results.writing() as folder:
        write = SetWriter(folder, options.format, predictor.classes, _ABOUT)
        try:
            for item in write(chain([first], items)):
                names = [predictor.classes[number] for number in item.labels.classes]
                marks.add(hashlib.sha256(item.encoded).hexdigest(), item.labels.boxes, names)
                images, objects = images + 1, objects + len(names)
        finally:  # A part of a set is model-labelled too.
            marks.save(folder, context.workspace.datasets)
    if labeller.known:
        note(f"{labeller.known} images are in the model's data already.")
    if options.pick and images < options.pick:
        note(f"Only {images} images are new, and no near-duplicates of each other.")
    errors, known = list(labeller.errors), labeller.known
    return Labelled(
        out=options.out, images=images, objects=objects, known_images=known, errors=errors
    )


def _picked(context: Context, labeller: Prelabeller, model: Path, count: int) -> Iterator[Item]:
    if not model.is_dir():
        context.events.note("An export does not say what it was trained on, so that may be picked.")
        return labeller.best(count, [], ())
    seen = (folder := ModelFolder(model)).seen()
    own = stored_dataset(context.workspace, folder.card.data_version)
    hashes = {one.sha256 for one in seen} | {r.image.sha256 for r in (own.records if own else ())}
    return labeller.best(count, seen, hashes)
