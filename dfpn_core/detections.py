"""What a detector found in one image."""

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

    def to_json(self) -> list[dict[str, Any]]:
        rows = zip(self.boxes.round(2).tolist(), self.scores.tolist(), self.names, strict=True)
        return [{"box": box, "score": round(score, 5), "label": name} for box, score, name in rows]
