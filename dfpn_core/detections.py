"""What a detector found in one image."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dfpn_core.data.records import Flags, Floats, Integers


@dataclass(frozen=True)
class Detections:
    boxes: Floats  # (N, 4), `xyxy` in the image's own pixels
    scores: Floats  # (N,)
    labels: Integers  # (N,), indices into `classes`
    classes: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Flags | Integers | slice) -> "Detections":
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows], self.classes)

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    def as_classes(self, classes: tuple[str, ...]) -> "Detections":
        """Relabel by name for another list of classes, dropping those that it lacks."""
        if classes == self.classes:
            return self
        mapping = [classes.index(name) if name in classes else -1 for name in self.classes]
        labels = np.array(mapping, np.int64)[self.labels]
        known = labels >= 0
        return Detections(self.boxes[known], self.scores[known], labels[known], classes)

    def renamed(self, names: Mapping[str, str], merging_iou: float) -> "Detections":
        """Where classes get one name, one of the boxes that they had on an object stays."""
        own = [names.get(name, name) for name in self.classes]
        classes = tuple(dict.fromkeys(own))
        labels = np.array(list(map(classes.index, own)), np.int64)[self.labels]
        found = Detections(self.boxes, self.scores, labels, classes)
        if len(classes) == len(own) or not len(found):
            return found
        import cv2

        xywh = np.hstack([self.boxes[:, :2], self.boxes[:, 2:] - self.boxes[:, :2]]).tolist()
        kept = cv2.dnn.NMSBoxesBatched(xywh, self.scores.tolist(), labels.tolist(), 0, merging_iou)
        return found[np.array(kept, np.int64)]

    def to_json(self) -> list[dict[str, Any]]:
        rows = zip(self.boxes.round(2).tolist(), self.scores.tolist(), self.names, strict=True)
        return [{"box": box, "score": round(score, 5), "label": name} for box, score, name in rows]
