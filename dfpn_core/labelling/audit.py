"""Labels that a model gives reason to doubt."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from dfpn_core.data.records import Floats, Integers, Record, Split
from dfpn_core.detections import Detections
from dfpn_core.geometry import centres_of, ious_of

Kind = Literal["missing", "spurious", "wrong_class", "loose"]

LOWEST_SCORE = 0.01  # Of the detections that have a say.
_LEAST_DOUBT = 0.3
_SAME, _NEAR, _TIGHT = 0.5, 0.15, 0.7  # IoUs.
_LEAST_TYPICAL = 0.2
_MOST_DETECTIONS = 3000  # In an image. It bounds the overlap matrix.


class Finding(BaseModel):
    file: str
    split: Split
    source: str
    kind: Kind
    score: float  # From 0 to 1: how much the model doubts it.
    box: list[float]  # The label's, or where one is missing.
    label: str | None
    # What the model sees there.
    suggested_box: list[float] | None
    suggested_label: str | None


class Doubt(NamedTuple):
    score: float
    kind: Kind
    image: int
    label: int | None  # Rows of its labels, and of its detections.
    detection: int | None


class _Norms(NamedTuple):
    """How the model does on each class's labels, most of which are right."""

    typical: Floats  # The score that they get.
    recall: Floats

    def strength(self, scores: Floats, labels: Integers) -> Floats:
        return np.asarray(1 - np.exp(-2 * scores / self.typical[labels]))


def audit(
    records: Sequence[Record], found: Sequence[Detections], classes: tuple[str, ...]
) -> list[tuple[Record, Finding]]:
    """Worst first. Labels of a class that the model lacks are not judged."""
    found = [one.as_classes(classes) for one in found]
    found = [one[one.scores > LOWEST_SCORE].best_first()[:_MOST_DETECTIONS] for one in found]
    norms = _norms(records, found, len(classes))
    doubts = [
        doubt
        for image, pair in enumerate(zip(records, found, strict=True))
        for doubt in _doubts(image, *pair, norms)
        if doubt.score > _LEAST_DOUBT
    ]
    return [
        (records[one.image], _described(one, records[one.image], found[one.image]))
        for one in _ranked(doubts)
    ]


def _norms(records: Sequence[Record], found: Sequence[Detections], classes: int) -> _Norms:
    supports = []
    for record, own in zip(records, found, strict=True):
        agrees = ious_of(record.labels.boxes, own.boxes) > _SAME
        agrees &= record.labels.classes[:, None] == own.labels
        supports.append((agrees * own.scores).max(axis=1, initial=0))
    scores, labels = np.concatenate(supports), np.concatenate([r.labels.classes for r in records])
    typical, recall = np.ones(classes), np.zeros(classes)
    for label in np.unique(labels[scores > 0]):
        own = scores[labels == label]
        typical[label] = max(np.median(own[own > 0]), _LEAST_TYPICAL)
        recall[label] = (own > typical[label] / 10).sum() / (len(own) + 1)
    return _Norms(typical, recall)


def _doubts(image: int, record: Record, found: Detections, norms: _Norms) -> Iterator[Doubt]:
    labels, strengths = record.labels, norms.strength(found.scores, found.labels)
    ious = ious_of(labels.boxes, found.boxes)
    is_alike = labels.classes[:, None] == found.labels
    # Each object that the model sees, once; and whether a label of its class fits it.
    is_object = found.survivors(_SAME, across=True) & found.survivors(_SAME)
    is_explained = ((ious > _SAME) & is_alike).any(axis=0)
    is_claimed = ious.max(axis=0, initial=0) > _NEAR

    for row in np.flatnonzero(~labels.crowd & ~labels.difficult).tolist():
        near = ious[row] > _NEAR
        support = (strengths * np.minimum(ious[row] / _SAME, 1) * near).max(initial=0)
        options = [
            Doubt(
                norms.recall[labels.classes[row]] * (1 - support) ** 3, "spurious", image, row, None
            )
        ]
        is_own = near & is_object & (ious[row] >= ious.max(axis=0, initial=0))
        for column in np.flatnonzero(is_own).tolist():
            iou, strength = ious[row, column], strengths[column]
            if is_alike[row, column]:
                rival = (strengths * (ious[row] > _TIGHT) * is_alike[row]).max()
                misfit = min(1, (_TIGHT - iou) / (_TIGHT - _SAME + 0.05))
                options.append(Doubt(strength * misfit * (1 - rival), "loose", image, row, column))
            elif iou > _SAME and not is_explained[column]:
                own = (found.scores * (ious[row] > _SAME) * is_alike[row]).max()
                share = 1 - own / found.scores[column]
                knows = min(1, 2 * norms.recall[labels.classes[row]])
                options.append(Doubt(strength * share * knows, "wrong_class", image, row, column))
        yield max(options, key=lambda doubt: doubt.score)

    regions = np.concatenate([labels.ignored, labels.boxes[labels.crowd]])[:, None]
    centres = centres_of(found.boxes)
    is_excused = (
        ((centres > regions[..., :2]) & (centres < regions[..., 2:])).all(axis=2).any(axis=0)
    )
    is_excused |= np.isin(found.labels, labels.undeclared)
    for column in np.flatnonzero(is_object & ~is_claimed & ~is_excused).tolist():
        yield Doubt(strengths[column], "missing", image, None, column)


def _ranked(doubts: Sequence[Doubt]) -> list[Doubt]:
    """The scores of two kinds compare only roughly, so no kind may crowd out the others."""
    counts, ranked = dict[Kind, int](), []
    for doubt in sorted(doubts, key=lambda doubt: -doubt.score):
        before = counts[doubt.kind] = counts.get(doubt.kind, -1) + 1
        ranked.append(doubt._replace(score=doubt.score * (0.75 + 0.25 / (1 + before / 50))))
    return sorted(ranked, key=lambda doubt: -doubt.score)


def _described(doubt: Doubt, record: Record, found: Detections) -> Finding:
    seen = {} if doubt.detection is None else found[doubt.detection].to_json()[0]
    row, labels = doubt.label, record.labels
    return Finding(
        file=record.name,
        split=record.split,
        source=record.source,
        kind=doubt.kind,
        score=round(float(doubt.score), 4),
        box=seen["box"] if row is None else labels.boxes[row].round(2).tolist(),
        label=None if row is None else found.classes[labels.classes[row]],
        suggested_box=seen.get("box"),
        suggested_label=seen.get("label"),
    )
