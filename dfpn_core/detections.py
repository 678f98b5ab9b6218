"""What a detector found in one image."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from dfpn_core.data.records import Flags, Floats, Integers
from dfpn_core.nms import nms

_SAME_OBJECT_IOU = 0.7  # A rider and a bicycle overlap less.


def _packed(array: Any) -> str:
    np.save(stream := io.BytesIO(), array)
    return base64.b64encode(stream.getvalue()).decode()


# How an array travels inside pydantic's JSON.
_PACKED = GetPydanticSchema(
    lambda *_: core_schema.no_info_plain_validator_function(
        lambda text: np.load(io.BytesIO(base64.b64decode(text))),
        serialization=core_schema.plain_serializer_function_ser_schema(_packed),
    )
)


@dataclass(frozen=True)
class Detections:
    boxes: Annotated[Floats, _PACKED]  # (N, 4), `xyxy` in the image's own pixels
    scores: Annotated[Floats, _PACKED]  # (N,)
    labels: Annotated[Integers, _PACKED]  # (N,), indices into `classes`
    classes: tuple[str, ...]

    @staticmethod
    def none(classes: tuple[str, ...]) -> "Detections":
        return Detections(np.empty((0, 4)), np.empty(0), np.empty(0, np.int64), classes)

    @staticmethod
    def joined(parts: Sequence["Detections"]) -> "Detections":
        """One or more, of the same classes."""
        columns = zip(*((part.boxes, part.scores, part.labels) for part in parts), strict=True)
        boxes, scores, labels = map(np.concatenate, columns)
        return Detections(boxes, scores, labels, parts[0].classes)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Flags | Integers | slice | int) -> Self:
        """A number gives one row, still as a table."""
        at = [rows] if isinstance(rows, int | np.integer) else rows
        return replace(self, boxes=self.boxes[at], scores=self.scores[at], labels=self.labels[at])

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
        return found if len(classes) == len(own) else found[found.survivors(merging_iou)]

    def survivors(self, iou: float, across: bool = False) -> Flags:
        """Of non-maximum suppression within each class, or only `across` them."""
        return nms(self.boxes, self.scores, self.labels, iou, across)

    def one_an_object(self) -> Self:
        """Less each box that a better one of another class nearly coincides with."""
        return self[self.survivors(_SAME_OBJECT_IOU, across=True)]

    def best_first(self) -> "Detections":
        return self[np.argsort(-self.scores, kind="stable")]

    def to_json(self) -> list[dict[str, Any]]:
        rows = zip(self.boxes.round(2).tolist(), self.scores.tolist(), self.names, strict=True)
        return [{"box": box, "score": round(score, 5), "label": name} for box, score, name in rows]
