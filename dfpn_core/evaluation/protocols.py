"""Scoring under a named protocol; `aerial` and `coco` are defined here."""

from collections.abc import Sequence

import numpy as np

from dfpn_core.data.records import Labels, Record
from dfpn_core.detections import Detections
from dfpn_core.evaluation.matching import EVERY_CLASS, SIZE_BANDS, Truth, match
from dfpn_core.evaluation.reductions import (
    ap_metrics,
    average_precision,
    mean,
    recall,
    sampled_area,
)
from dfpn_core.evaluation.scores import Scores
from dfpn_core.evaluation.visdrone import score_visdrone
from dfpn_core.recipe import ProtocolName


def score(
    records: Sequence[Record],
    detections: Sequence[Detections],
    classes: tuple[str, ...],
    protocol: ProtocolName,
) -> Scores:
    """Score one or more images' detections, whose classes are matched to `classes` by name."""
    detections = [found.as_classes(classes) for found in detections]
    if protocol == "visdrone":
        return score_visdrone(records, detections, classes)

    labels = [record.labels for record in records]
    limits = {"AR1": 1, "AR10": 10, "AR100": 100}
    if protocol == "aerial":
        limits["AR500"] = max(500, *(len(image.boxes) for image in labels))
    truths = list(map(_aerial_truth if protocol == "aerial" else _coco_truth, labels))
    matches = match(truths, detections, len(classes), limit=max(limits.values()))

    objects = matches.objects.sum(axis=0)
    precision = average_precision(matches, objects, sampled_area)
    metrics = ap_metrics(precision[:, 0])
    metrics |= {f"AP{band}": mean(precision[:, i]) for i, band in enumerate(SIZE_BANDS) if band}
    metrics |= {name: mean(recall(matches, objects[:, 0], limit)) for name, limit in limits.items()}
    by_class = {name: ap_metrics(precision[index, 0]) for index, name in enumerate(classes)}
    return Scores(protocol=protocol, images=len(records), metrics=metrics, classes=by_class)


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
    return score(part, found, classes, protocol).metrics["AP"] or 0.0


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
