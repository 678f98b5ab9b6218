"""A trained model as a folder of safetensors and JSON. Reading its description needs no torch."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from safetensors import SafetensorError, safe_open

from dfpn_core.checksums import is_sound_file
from dfpn_core.data.records import Record
from dfpn_core.errors import DamagedError, UserError
from dfpn_core.location import Location
from dfpn_core.models.card import REMEDY, ModelCard
from dfpn_core.storage import read_json

T = TypeVar("T")

CARD, WEIGHTS = "model.json", "model.safetensors"
FILES = (WEIGHTS, "seen.json", "curves.json", CARD)  # In the order of writing.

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
            raise DamagedError(file, REMEDY)
        try:
            safe_open(file, "numpy")  # Formats 1 to 3 have no seal, but a cut shows.
        except SafetensorError as error:
            raise DamagedError(file, REMEDY) from error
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
        return read_json(Location.of(self.path / name), kind, REMEDY)
