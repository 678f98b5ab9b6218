"""What to do next, where a run's evidence shows it."""

from collections.abc import Iterator

import numpy as np

from dfpn_components.results import Candidate, Verdict
from dfpn_core.data.dataset import Dataset
from dfpn_core.models.folder import ModelFolder
from dfpn_core.scores import Scores, percent

_STILL_RISING = 0.02  # In AP, over the last part of a run.
_WEAK = 0.5  # Of the best's AP.
_FEW_BOXES, _FEW_IMAGES, _WIDE = 300, 30, 0.05
_MOST_NAMED = 3


def advice(
    dataset: Dataset, challenger: Candidate, model: ModelFolder, verdict: Verdict
) -> list[str]:
    val = challenger.scores["aerial"]
    held_out = verdict.held_out.get(verdict.version)
    return [
        *_train_longer(model),
        *_weak_classes(dataset, val),
        *_weak_sources(dataset, held_out or val),
        *_too_few_images(verdict),
    ]


def _train_longer(model: ModelFolder) -> Iterator[str]:
    curve = model.curves().get("val/AP", [])
    if len(curve) > 1 and curve[-1][1] - max(ap for _, ap in curve[:-1]) > _STILL_RISING:
        (step, before), (last, after) = curve[-2:]
        yield (
            f"Train longer: AP on val was still rising, from {percent(before)} at step {step} to "
            f"{percent(after)} at {last}. Raise --minutes, or try --set steps={2 * last}."
        )


def _weak_classes(dataset: Dataset, val: Scores) -> Iterator[str]:
    labels = np.concatenate([record.labels.classes for record in dataset.split("train")])
    boxes = dict(
        zip(dataset.classes, np.bincount(labels, minlength=len(dataset.classes)), strict=True)
    )
    aps = {name: ap for name, own in val.classes.items() if (ap := own["AP"]) is not None}
    scarce = max(_FEW_BOXES, max(boxes.values()) / 10)
    weak = [c for c, ap in aps.items() if ap < _WEAK * max(aps.values()) and boxes[c] < scarce]
    for name in sorted(weak, key=aps.__getitem__)[:_MOST_NAMED]:
        yield f"Label more of {name}: {boxes[name]} training boxes gave {percent(aps[name])} AP."


def _weak_sources(dataset: Dataset, scores: Scores) -> Iterator[str]:
    aps = {name: ap for name, own in scores.sources.items() if (ap := own["AP"]) is not None}
    best = max(aps, key=aps.__getitem__, default="")
    for name in sorted(aps, key=aps.__getitem__)[:_MOST_NAMED]:
        if aps[name] < _WEAK * aps[best]:
            images = sum(record.source == name for record in dataset.split("train"))
            remedy = (
                f"Label more there than its {images} training images, and check its labels."
                if images
                else "This run trained on none of its images."
            )
            contrast = f"{percent(aps[name])} AP, where {best} has {percent(aps[best])}"
            yield f"{name} is weak: {contrast}. {remedy}"


def _too_few_images(verdict: Verdict) -> Iterator[str]:
    images = next((scores.images for scores in verdict.held_out.values()), 0)
    if verdict.gain and verdict.gain.reach > _WIDE and not verdict.promoted:
        yield (
            f"Hold out more images: these {images} cannot show a gain of under "
            f"{percent(verdict.gain.reach)} AP. Add labelled flights to test or val."
        )
    elif 0 < images < _FEW_IMAGES:
        yield f"Hold out more images: {images} can show only large gains. Add some to test or val."
