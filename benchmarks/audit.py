"""How many planted label mistakes an audit finds, beside cleanlab."""

import json
from argparse import Namespace
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import dfpn_core
from benchmarks.inputs import ingested
from benchmarks.measure import dfpn, table
from dfpn_core.data.dataset import Dataset
from dfpn_core.geometry import ious_of, sides_of

KINDS = "missing", "spurious", "wrong_class", "loose"
SHARE, FIRST = 0.05, 200


def spoiled(dataset: Dataset, seed: int = 0) -> tuple[Dataset, dict[str, list]]:
    """With a share of train's labels spoiled in each way; and by image, each kind and box."""
    rng, records, planted = np.random.default_rng(seed), [], {}
    train = dataset.split("train")
    sides = sides_of(np.concatenate([record.labels.boxes for record in train]))
    labels = np.concatenate([record.labels.classes for record in train])
    invented = Counter(rng.integers(len(train), size=round(SHARE * len(sides))).tolist())
    for number, record in enumerate(train):
        rows, own, size = [], planted.setdefault(record.name, []), np.array(record.image[1:3])
        for box, label in zip(record.labels.boxes, record.labels.classes, strict=True):
            kind = rng.choice(
                ["missing", "wrong_class", "loose", ""], p=[*[SHARE] * 3, 1 - 3 * SHARE]
            )
            if kind == "wrong_class":
                label = (label + rng.integers(1, len(dataset.classes))) % len(dataset.classes)
            elif kind == "loose":  # By a quarter to a half of its sides, inwards at an edge.
                shift = rng.uniform(0.25, 0.5, 2) * rng.choice([-1, 1], 2) * sides_of(box)
                is_inside = (box[:2] + shift > 0) & (box[2:] + shift < size)
                box = box + np.tile(np.where(is_inside, shift, -shift), 2)
            own += [(str(kind), box)] * bool(kind)
            rows += [(*box, label)] * (kind != "missing")
        for like in rng.integers(len(sides), size=invented[number]):
            corner = rng.random(2) * (size - sides[like])
            own.append(("spurious", box := np.hstack([corner, corner + sides[like]])))
            rows.append((*box, labels[like]))
        table_, flags = np.reshape(rows, (-1, 5)), np.zeros(len(rows), bool)
        changed = {"boxes": table_[:, :4], "classes": table_[:, 4].astype(int)}
        records.append(
            replace(record, labels=replace(record.labels, **changed, difficult=flags, crowd=flags))
        )
    records += [record for record in dataset.records if record.split != "train"]
    store = dataset.location.parent.parent
    return Dataset.create(store, dataset.classes, dataset.class_ids, records), planted


def planted_mistakes(arguments: Namespace, scratch: Path) -> None:
    """`dfpn-n` trains on the spoiled labels. Both rank them by its detections on those images."""
    dataset, planted = spoiled(ingested(arguments.data, scratch / "store"))
    data = f"--data={dataset.location}"
    trained = dfpn(
        scratch / "home", "train", data, "--recipe=dfpn-n", "--minutes", arguments.minutes
    )
    model = trained.result["model"]
    found = dfpn(scratch / "home", "audit", data, "--model", model, "--split=train").result[
        "findings"
    ]
    ours = [(one["file"], one["box"]) for one in found]
    rankings = {"dfpn audit": ours}
    predictor, train = dfpn_core.load(model), dataset.split("train")
    detections = list(predictor.predict_for_scoring(dataset.read, train))
    for lowest in 0.05, 0.25, 0.5:
        rankings[f"cleanlab, from a score of {lowest}"] = cleanlab(train, detections, lowest)
    report(rankings, planted)


def report(rankings: dict[str, list], planted: dict[str, list]) -> None:
    total = sum(map(len, planted.values()))

    def rows():
        for name, ranking in rankings.items():
            kinds = list(_hits(ranking[:total], planted))
            first = Counter(kinds[:FIRST])
            yield name, FIRST - first[None], *(first[kind] for kind in KINDS), sum(map(bool, kinds))

    table(["Ranking", f"Planted, of the first {FIRST}", *KINDS, f"Of the first {total}"], rows())


def _hits(ranking: list, planted: dict[str, list]):
    """Each finding's planted kind, or None. A mistake counts once."""
    left = json.loads(json.dumps(planted, default=list))
    for file, box in ranking:
        ious = ious_of(np.array([box]), np.reshape([box for _, box in left[file]], (-1, 4)))[0]
        yield left[file].pop(ious.argmax())[0] if (ious > 0.5).any() else None


def cleanlab(records: list, detections: list, lowest: float) -> list:
    """ObjectLab's three scores for each box, lowest first."""
    from cleanlab.object_detection import rank

    labels = [{"bboxes": r.labels.boxes, "labels": r.labels.classes} for r in records]
    predictions = []
    for found in detections:
        rows = np.column_stack([found.boxes, found.scores])
        predictions.append(by_class := np.empty(len(found.classes), object))
        for label in range(len(by_class)):
            by_class[label] = rows[(found.labels == label) & (found.scores > lowest)]
    inputs, scored = {"labels": labels, "predictions": predictions}, []
    # Its thresholds suit detectors whose scores near 1, so ours are stretched to that.
    top = max(found.scores.max(initial=0) for found in detections)
    options = {"high_probability_threshold": top * 0.7}
    overlooked = rank.compute_overlooked_box_scores(**inputs, **options)
    swapped = rank.compute_swap_box_scores(**inputs, **options)
    misplaced = rank.compute_badloc_box_scores(**inputs, low_probability_threshold=lowest)
    for record, own, *scores in zip(
        records, predictions, overlooked, swapped, misplaced, strict=True
    ):
        boxes = np.concatenate([np.concatenate(own)[:, :4], record.labels.boxes])
        worst = np.concatenate([scores[0], np.fmin(*scores[1:])])
        scored += [(s, record.name, box) for s, box in zip(worst, boxes, strict=True) if s < 1]
    return [one[1:] for one in sorted(scored, key=lambda one: one[0])]


PARTS = (planted_mistakes,)
