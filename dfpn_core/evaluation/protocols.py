"""The four protocols: what each hands to the matcher, and how it reduces the matcher's table."""

from collections.abc import Sequence

import numpy as np

from dfpn_core.data.records import Labels, Record
from dfpn_core.detections import Detections
from dfpn_core.evaluation.matching import EVERY_CLASS, Matches, Truth, match
from dfpn_core.evaluation.reductions import (
    ap_metrics,
    average_precision,
    exact_area,
    mean,
    recall,
    sampled_area,
)
from dfpn_core.evaluation.scores import Scores
from dfpn_core.evaluation.visdrone import match_visdrone
from dfpn_core.recipe import ProtocolName

_ALL = 2**62
# The last takes all that was matched, which for `aerial` is more than 500 in a fuller image.
_RECALL_LIMITS = {
    "aerial": {"AR1": 1, "AR10": 10, "AR100": 100, "AR500": _ALL},
    "coco": {"AR1": 1, "AR10": 10, "AR100": _ALL},
    "visdrone": {"AR1": 1, "AR10": 10, "AR100": 100, "AR500": _ALL},
    "voc": {},
}


def score(
    records: Sequence[Record],
    detections: Sequence[Detections],
    classes: tuple[str, ...],
    protocol: ProtocolName,
) -> Scores:
    """Score one or more images' detections, whose classes are matched to `classes` by name."""
    return summarise(protocol, match_under(protocol, records, detections, classes), classes)


def match_under(
    protocol: ProtocolName,
    records: Sequence[Record],
    detections: Sequence[Detections],
    classes: tuple[str, ...],
) -> Matches:
    labels = [record.labels for record in records]
    found = [
        _declared(d.as_classes(classes), own) for d, own in zip(detections, labels, strict=True)
    ]
    if protocol == "visdrone":
        return match_visdrone(records, found, len(classes))
    truth, limit = {
        "aerial": (aerial_truth, max(500, *(len(image.boxes) for image in labels))),
        "coco": (_coco_truth, 100),
        "voc": (_voc_truth, _ALL),
    }[protocol]
    return match(list(map(truth, labels)), found, len(classes), limit)


def summarise(protocol: ProtocolName, matches: Matches, classes: tuple[str, ...]) -> Scores:
    precision = average_precision(
        matches, sampled_area if protocol in ("aerial", "coco") else exact_area
    )
    if protocol == "voc":  # Only IoU 0.5 counts.
        precision[..., 1:] = np.nan
    # Under `visdrone`, a class enters the mean once for each image that holds it.
    held = matches.objects[:, :, 0].nonzero()[1] if protocol == "visdrone" else slice(None)
    recalls = {name: mean(recall(matches, n)[held]) for name, n in _RECALL_LIMITS[protocol].items()}
    return Scores(
        protocol=protocol,
        images=len(matches.objects),
        metrics=ap_metrics(precision[held]) | recalls,
        classes=dict(zip(classes, map(ap_metrics, precision), strict=True)),
        objects=dict(zip(classes, matches.objects[:, :, 0].sum(axis=0).tolist(), strict=True)),
    )


def detections_on(
    part: Sequence[Record], records: Sequence[Record], detections: Sequence[Detections]
) -> list[Detections]:
    """Those of `part`, among the `records` that `detections` belong to."""
    by_image = {r.image.sha256: found for r, found in zip(records, detections, strict=True)}
    return [by_image[record.image.sha256] for record in part]


def score_part(
    part: Sequence[Record],
    records: Sequence[Record],
    detections: Sequence[Detections],
    classes: tuple[str, ...],
    protocol: ProtocolName,
) -> float:
    """The AP on `part` of the `records`; 0 if it has no object."""
    if not part:
        return 0.0
    return (
        score(part, detections_on(part, records, detections), classes, protocol).metrics["AP"]
        or 0.0
    )


def aerial_truth(labels: Labels) -> Truth:
    regions = np.ones(len(labels.ignored), bool)
    optional = np.concatenate([labels.crowd | labels.difficult, regions])
    return Truth(
        boxes=np.concatenate([labels.boxes, labels.ignored]),
        classes=np.concatenate([labels.classes, np.full(len(regions), EVERY_CLASS)]),
        optional=optional,
        crowd=np.concatenate([labels.crowd, regions]),
        counted=~optional,
    )


def _coco_truth(labels: Labels) -> Truth:
    return Truth(labels.boxes, labels.classes, labels.crowd, labels.crowd, counted=~labels.crowd)


def _voc_truth(labels: Labels) -> Truth:
    optional = labels.crowd | labels.difficult
    return Truth(labels.boxes, labels.classes, optional, labels.crowd, counted=~optional)


def _declared(found: Detections, labels: Labels) -> Detections:
    return found[~np.isin(found.labels, labels.undeclared)] if len(labels.undeclared) else found
