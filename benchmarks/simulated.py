"""Detections made from labels, for a model whose quality is known."""

from collections.abc import Sequence

import numpy as np

from dfpn_core.data.records import Record
from dfpn_core.detections import Detections


def detections(
    records: Sequence[Record],
    classes: tuple[str, ...],
    skill: float,
    rng: np.random.Generator,
    each: int | None = None,
    spread: float = 0.05,
) -> list[Detections]:
    """More skill finds more objects, more exactly and more surely; 0 scores about 45 AP.

    The skill varies by `spread` from one sequence to the next.
    Each image has as many false alarms as a third of its objects, or enough to have `each` rows.
    """
    offsets = {group: rng.normal(0, spread) for group in sorted({r.group for r in records})}
    found = []
    for record in records:
        own, labels = skill + offsets[record.group], record.labels
        seen = rng.random(len(labels.boxes)) < 1 / (1 + np.exp(-1 - own))
        boxes = labels.boxes[seen]
        sides = np.tile(labels.boxes[seen, 2:] - labels.boxes[seen, :2], 2)
        boxes = boxes + sides * rng.normal(0, 0.07 * np.exp(-own / 2), boxes.shape)
        alarms = max(0, each - len(boxes)) if each else rng.poisson(len(labels.boxes) / 3)
        # Half of them lie near an object, as a real model's do.
        like = rng.integers(len(labels.boxes), size=alarms)
        shift = rng.normal(size=(alarms, 2)) * np.where(rng.random((alarms, 1)) < 0.5, 8, 200)
        logits = np.concatenate(
            [rng.normal(1 + own, 1, len(boxes)), rng.normal(-3 if each else -1, 1, alarms)]
        )
        image = Detections(
            np.concatenate([boxes, labels.boxes[like] + np.tile(shift, 2)]),
            1 / (1 + np.exp(-logits)),
            np.concatenate([labels.classes[seen], labels.classes[like]]),
            classes,
        )
        found.append(image[:each])
    return found
