"""A trained model as a folder of safetensors and JSON. Reading its description needs no torch."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from dfpn_core.checksums import is_sound_file
from dfpn_core.data.framing import Framing
from dfpn_core.data.records import Record
from dfpn_core.errors import DamagedError, UserError, require_format
from dfpn_core.evaluation.scores import Metrics
from dfpn_core.location import Location
from dfpn_core.recipe import ProtocolName, Recipe
from dfpn_core.storage import read_json

T = TypeVar("T")

FORMAT_VERSION = 4
CARD, WEIGHTS = "model.json", "model.safetensors"
FILES = (WEIGHTS, "seen.json", "curves.json", CARD)  # In the order of writing.
_REMEDY = "Copy or pull the model again, or train it anew with --fresh."

# A metric's name -> its (step, value) points.
Curves = dict[str, list[tuple[int, float]]]


class SeenImage(NamedTuple):
    """An image that a model was trained or chosen on, and so must not be judged on."""

    sha256: str
    stem: str
    group: str | None = None  # Format 1 has none.
    trained: bool | None = None  # Or else only chosen on. Formats 1 to 3 do not say.
    box: tuple[float, ...] | None = None  # Its largest, in fractions. It tells namesakes apart.

    @classmethod
    def of(cls, record: Record) -> "SeenImage":
        boxes, box = record.boxes_in_fractions, None
        if len(boxes):
            box = tuple(
                boxes[(boxes[:, 2:] - boxes[:, :2]).prod(axis=1).argmax()].round(3).tolist()
            )
        return cls(record.image.sha256, record.stem, record.group, record.split == "train", box)


class ModelCard(BaseModel):
    format: int = FORMAT_VERSION
    classes: tuple[str, ...]
    framing: Framing
    recipe: Recipe  # With the step count that was used.
    data_version: str
    run_key: str
    step: int  # Where in the run the weights are from.
    protocol: ProtocolName
    metrics: Metrics  # On val.
    # Format 1 has neither of these.
    min_score: float = 0.3  # For detections that people see: the threshold with val's best F1.
    class_ids: tuple[int, ...] = ()

    @classmethod
    def checked(cls, fields: dict[str, Any], origin: Path) -> "ModelCard":
        require_format(f"The model {origin}", fields.get("format"), FORMAT_VERSION)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise DamagedError(origin, _REMEDY) from error

    @property
    def result_ids(self) -> tuple[int, ...]:
        """What result files call each class."""
        return self.class_ids or tuple(range(1, len(self.classes) + 1))


def write_model(
    folder: Location, card: ModelCard, weights: bytes, seen: list[SeenImage], curves: Curves
) -> None:
    """The card comes last, so a folder that has one is whole."""
    contents: tuple[str | bytes, ...] = (
        weights,
        json.dumps([image._asdict() for image in seen]),
        json.dumps(curves),
        card.model_dump_json(indent=2),
    )
    for name, content in zip(FILES, contents, strict=True):
        (folder / name).write(content)


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @cached_property
    def card(self) -> ModelCard:
        if not any((self.path / name).is_file() for name in FILES):
            raise UserError(
                f"{self.path} is not a model folder: it has no {CARD}. "
                "Give the folder that `dfpn run` or `dfpn train` printed."
            )
        return ModelCard.checked(self._read(CARD, dict[str, Any]), self.path / CARD)

    @cached_property
    def weights_file(self) -> Path:
        """Once it is known to be sound."""
        if not is_sound_file(file := self.path / WEIGHTS):
            raise DamagedError(file, _REMEDY)
        try:
            safe_open(file, "numpy")  # Formats 1 to 3 have no seal, but a cut shows.
        except SafetensorError as error:
            raise DamagedError(file, _REMEDY) from error
        return file

    def verified(self) -> "ModelFolder":
        """Itself, after reading every file."""
        _ = self.card, self.weights_file, self.seen(), self.curves()
        return self

    def seen(self) -> list[SeenImage]:
        return self._read("seen.json", list[SeenImage])

    def curves(self) -> Curves:
        return self._read("curves.json", Curves)

    def _read(self, name: str, kind: type[T]) -> T:
        return read_json(Location.of(self.path / name), kind, _REMEDY)
