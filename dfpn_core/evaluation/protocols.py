"""The `aerial` and `coco` protocols: what each shows the matcher, and how it reduces the table."""

from collections.abc import Sequence

import numpy as np

from dfpn_core.data.records import Floats, Integers, Labels, Record
from dfpn_core.detections import Detections
from dfpn_core.evaluation.matching import (
    EVERY_CLASS,
    IOU_THRESHOLDS,
    SIZE_BANDS,
    Matches,
    Truth,
    match,
)
from dfpn_core.evaluation.scores import Metrics, Scores
from dfpn_core.recipe import ProtocolName

_RECALL_POINTS = np.linspace(0, 1, 101)
_AT_50, _AT_75 = 0, 5  # Positions in IOU_THRESHOLDS.


def score(
    labels: Sequence[Labels],
    detections: Sequence[Detections],
    classes: tuple[str, ...],
    protocol: ProtocolName,
) -> Scores:
    """Score one or more images' detections, whose classes are matched to `classes` by name."""
    limits = {"AR1": 1, "AR10": 10, "AR100": 100}
    if protocol == "aerial":
        limits["AR500"] = max(500, *(len(image.boxes) for image in labels))
    truths = list(map(_aerial_truth if protocol == "aerial" else _coco_truth, labels))
    relabelled = [found.as_classes(classes) for found in detections]
    matches = match(truths, relabelled, len(classes), limit=max(limits.values()))

    precision = _average_precision(matches)
    metrics = _ap_metrics(precision[:, 0])
    metrics |= {f"AP{band}": _mean(precision[:, i]) for i, band in enumerate(SIZE_BANDS) if band}
    metrics |= {name: _mean(_recall(matches, limit)) for name, limit in limits.items()}
    by_class = {name: _ap_metrics(precision[index, 0]) for index, name in enumerate(classes)}
    return Scores(protocol=protocol, images=len(labels), metrics=metrics, classes=by_class)


def score_part(
    part: Sequence[Record],
    records: Sequence[Record],
    detections: Sequence[Detections],
    classes: tuple[str, ...],
    protocol: ProtocolName,
) -> float:
    """The AP on `part` of the `records` that `detections` belong to; 0 if it has no object."""
    if not part:
        return 0.0
    by_image = {r.image.sha256: found for r, found in zip(records, detections, strict=True)}
    found = [by_image[record.image.sha256] for record in part]
    return score([record.labels for record in part], found, classes, protocol).metrics["AP"] or 0.0


def _coco_truth(labels: Labels) -> Truth:
    return Truth(labels.boxes, labels.classes, optional=labels.crowd, crowd=labels.crowd)


def _aerial_truth(labels: Labels) -> Truth:
    regions = np.ones(len(labels.ignored), bool)
    return Truth(
        boxes=np.concatenate([labels.boxes, labels.ignored]),
        classes=np.concatenate([labels.classes, np.full(len(regions), EVERY_CLASS)]),
        optional=np.concatenate([labels.crowd | labels.difficult, regions]),
        crowd=np.concatenate([labels.crowd, regions]),
    )


def _average_precision(matches: Matches) -> Floats:
    """(classes, size bands, thresholds); NaN where there is no object."""
    objects = matches.objects.sum(axis=0)
    precision = np.full((*objects.shape, len(IOU_THRESHOLDS)), np.nan)
    by_score = np.argsort(-matches.scores, kind="stable")
    for label in np.flatnonzero(objects[:, 0]):
        rows = by_score[matches.classes[by_score] == label]
        hits = matches.hits[rows].transpose(1, 2, 0).copy()
        counted = hits | matches.false_alarms[rows].transpose(1, 2, 0)
        for band in np.flatnonzero(objects[label]):
            precision[label, band] = [
                _area_under_curve(np.flatnonzero(hit[count]), objects[label, band])
                for hit, count in zip(hits[band], counted[band], strict=True)
            ]
    return precision


def _area_under_curve(hit_positions: Integers, objects: int) -> float:
    """Mean precision at 101 recalls, given where the hits lie among the counted detections."""
    found = np.arange(1, len(hit_positions) + 1)
    envelope = np.maximum.accumulate((found / (hit_positions + 1))[::-1])[::-1]
    reached = np.searchsorted(found / objects, _RECALL_POINTS)
    return float(np.append(envelope, 0.0)[reached].mean())


def _recall(matches: Matches, limit: int) -> Floats:
    """(classes,), averaged over the thresholds; NaN where there is no object."""
    objects = matches.objects[..., 0].sum(axis=0)
    rows = matches.ranks < limit
    found = np.bincount(matches.classes[rows], matches.hits[rows, 0].mean(axis=1), len(objects))
    return found / np.where(objects > 0, objects, np.nan)


def _ap_metrics(precision: Floats) -> Metrics:
    return {
        "AP": _mean(precision),
        "AP50": _mean(precision[..., _AT_50]),
        "AP75": _mean(precision[..., _AT_75]),
    }


def _mean(values: Floats) -> float | None:
    return None if np.isnan(values).all() else float(np.nanmean(values))
