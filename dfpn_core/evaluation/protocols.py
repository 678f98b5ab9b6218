"""The four protocols: what each hands to the matcher, and how it reduces the matcher's table."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from dfpn_core.data.records import Flags, Floats, Integers, Labels, Record, in_sequence
from dfpn_core.detections import Detections
from dfpn_core.evaluation.matching import EVERY_CLASS, Matches, Truth, match
from dfpn_core.evaluation.reductions import (
    ap_metrics,
    average_precision,
    exact_area,
    mean,
    overall_metrics,
    recall,
    sampled_area,
)
from dfpn_core.evaluation.visdrone import match_visdrone
from dfpn_core.recipe import ProtocolName
from dfpn_core.scores import Part, Scores

FEWEST_BOXES = 30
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
    in_parts: bool = False,
) -> Scores:
    """Score one or more images' detections, whose classes are matched to `classes` by name."""
    matches = match_under(protocol, records, detections, classes)
    return summarise(protocol, matches, classes, records=records if in_parts else ())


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


def summarise(
    protocol: ProtocolName,
    matches: Matches,
    classes: tuple[str, ...],
    counted: Flags | None = None,
    records: Sequence[Record] = (),
) -> Scores:
    """The means are over the `counted` classes. With `records`, also by source and by flight."""
    precision, held = _precision(protocol, matches), _held(protocol, matches, counted)
    recalls = {name: mean(recall(matches, n)[held]) for name, n in _RECALL_LIMITS[protocol].items()}

    def part(images: list[int]) -> Part:
        own = matches.on(images)
        # The gate's means leave out the classes that are rare in this part.
        among = None if counted is None else common_classes(own.boxes_by_class * counted)
        overall = _precision(protocol, replace(own, objects=own.objects[..., :1]))
        counts = {"images": len(images), "objects": int(own.boxes_by_class.sum())}
        return {**overall_metrics(overall[_held(protocol, own, among)]), **counts}

    return Scores(
        protocol=protocol,
        images=len(matches.objects),
        metrics=ap_metrics(precision[held]) | recalls,
        classes=dict(zip(classes, map(ap_metrics, precision), strict=True)),
        objects=dict(zip(classes, matches.boxes_by_class.tolist(), strict=True)),
        sources={name: part(images) for name, images in images_by(records, "source").items()},
        groups={name: part(images) for name, images in images_by(records, "group").items()},
    )


def images_by(records: Sequence[Record], what: Literal["source", "group"]) -> dict[str, list[int]]:
    """Their positions. A group's name that several sources use follows its source's."""
    uses = Counter(group for _, group in {record.flight for record in records})
    parts = defaultdict(list)
    for number, record in enumerate(records):
        group = record.group if uses[record.group] == 1 else "/".join(record.flight)
        parts[record.source if what == "source" else group].append(number)
    return {name: parts[name] for name in sorted(parts, key=in_sequence)}


def common_classes(boxes: Integers) -> Flags:
    """Those with enough boxes to count in the gate's mean. A rare class's AP is mostly noise."""
    return (boxes > 0) & (boxes >= min(FEWEST_BOXES, boxes.max() / 4))


def _precision(protocol: ProtocolName, matches: Matches) -> Floats:
    area = sampled_area if protocol in ("aerial", "coco") else exact_area
    precision = average_precision(matches, area)
    if protocol == "voc":  # Only IoU 0.5 counts.
        precision[..., 1:] = np.nan
    return precision


def _held(
    protocol: ProtocolName, matches: Matches, counted: Flags | None
) -> Flags | Integers | slice:
    """The classes in the mean. Under `visdrone`, each enters once for each image that holds it."""
    if protocol == "visdrone":
        return matches.objects[:, :, 0].nonzero()[1]
    return slice(None) if counted is None else counted


def detections_on(
    part: Sequence[Record], records: Sequence[Record], detections: Sequence[Detections]
) -> list[Detections]:
    """Those of `part`, among the `records` that `detections` belong to."""
    by_image = {r.image.sha256: found for r, found in zip(records, detections, strict=True)}
    return [by_image[record.image.sha256] for record in part]


def common_ap(
    records: Sequence[Record], detections: Sequence[Detections], classes: tuple[str, ...]
) -> float:
    """The gate's own mean, by which epochs, trials and recipes are chosen; 0 without an object."""
    if not records:
        return 0.0
    matches = match_under("aerial", records, detections, classes)
    overall = _precision("aerial", replace(matches, objects=matches.objects[..., :1]))
    return mean(overall[common_classes(matches.boxes_by_class)]) or 0.0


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
