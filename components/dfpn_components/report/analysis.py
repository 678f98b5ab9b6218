"""A closer look at the challenger on val, at the score thresholds that it will be used with."""

from dataclasses import dataclass

import numpy as np

from dfpn_components.report import charts
from dfpn_components.report.crops import crops, data_url, jpeg_url
from dfpn_components.results import Candidate
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.framing import Framing
from dfpn_core.data.images import decode
from dfpn_core.data.statistics import describe
from dfpn_core.evaluation.curves import precision_recall
from dfpn_core.evaluation.mistakes import ImageMistakes, confusion, worst_images
from dfpn_core.evaluation.protocols import match_under
from dfpn_core.evaluation.stored import load_detections, val_detections_of
from dfpn_core.inference.drawing import Layer, draw_layers
from dfpn_core.labelling.audit import Finding, audit
from dfpn_core.models.folder import ModelFolder

_WORST, _PICTURE_PX, _MOST_CONFUSED = 6, 800, 20
_GREEN, _ORANGE, _MAGENTA = (60, 220, 110), (255, 170, 0), (255, 60, 230)


@dataclass(frozen=True)
class Analysis:
    min_score: float
    framing: Framing
    si: dict[str, float | None]
    charts: dict[str, str]  # By title, as data URLs.
    confused: list[str]  # The names of the matrix's rows and columns, before background.
    confusion: list[list[int]]
    worst: list[tuple[ImageMistakes, str]]
    doubtful: list[tuple[Finding, str]]  # Labels.


def analyse(dataset: Dataset, challenger: Candidate, model: ModelFolder) -> Analysis:
    records, classes, min_score = dataset.split("val"), dataset.classes, model.card.min_score
    found = load_detections(val_detections_of(challenger.model), classes)
    thresholds = dict(zip(model.card.classes, model.card.thresholds, strict=True))
    least = np.array([thresholds.get(name, min_score) for name in classes])
    shown = [image[image.scores > least[image.labels]].one_an_object() for image in found]
    matches = match_under("aerial", records, found, classes)
    objects = matches.objects[:, :, 0].sum(axis=0)
    commonest = [int(label) for label in (-objects).argsort(kind="stable") if objects[label]]
    curves = {classes[label]: precision_recall(matches, label) for label in commonest}
    figures = {"Precision and recall": charts.precision_recall_chart(curves, min_score)}

    table = confusion(records, shown, classes)
    busy = table[:-1].sum(axis=1) + table[:, :-1].sum(axis=0)
    kept = sorted(
        int(label) for label in (-busy).argsort(kind="stable")[:_MOST_CONFUSED] if busy[label]
    )
    return Analysis(
        min_score=min_score,
        framing=model.card.framing,
        si=describe(records, classes).si,
        charts={title: svg_url(svg) for title, svg in (figures | _training_charts(model)).items()},
        confused=[classes[label] for label in kept],
        confusion=table[[*kept, -1]][:, [*kept, -1]].tolist(),
        worst=[
            (one, _picture(dataset, one)) for one in worst_images(records, shown, classes, _WORST)
        ],
        doubtful=crops(dataset, audit(records, found, classes)[:_WORST]),
    )


def svg_url(svg: str) -> str:
    return data_url("image/svg+xml", svg.encode())


def _training_charts(model: ModelFolder) -> dict[str, str]:
    curves, recipe = model.curves(), model.card.recipe
    onset = recipe.level_supervision.onset_epoch
    onset_step = None if onset is None else onset * (recipe.steps or 0) // recipe.epochs
    losses = [name for name in curves if name.startswith("loss")]
    figures = {"Loss": charts.training_chart(curves, losses, "loss", onset_step)}
    if onset is not None:
        weights = [name for name in curves if name.startswith("level_weight/")]
        figures["Level weights"] = charts.training_chart(
            curves, weights, "weight of level", onset_step
        )
    return figures


def _picture(dataset: Dataset, mistakes: ImageMistakes) -> str:
    layers = (
        Layer("found", mistakes.hits, _GREEN),
        Layer("missed", mistakes.misses, _ORANGE),
        Layer("false alarms", mistakes.false_alarms, _MAGENTA),
    )
    return jpeg_url(draw_layers(decode(dataset.read(mistakes.record)), layers, _PICTURE_PX))
