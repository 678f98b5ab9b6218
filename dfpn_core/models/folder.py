"""A trained model as a folder of safetensors and JSON. Reading its description needs no torch."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from dfpn_core.data.framing import Framing
from dfpn_core.errors import UserError, require_format
from dfpn_core.evaluation.scores import Metrics
from dfpn_core.files import atomically
from dfpn_core.recipe import ProtocolName, Recipe

FORMAT_VERSION = 1

# A metric's name -> its (step, value) points.
Curves = dict[str, list[tuple[int, float]]]


class SeenImage(NamedTuple):
    """An image that a model was trained or chosen on, and so must not be judged on."""

    sha256: str
    stem: str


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


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    @classmethod
    def write(
        cls, path: Path, card: ModelCard, weights: bytes, seen: list[SeenImage], curves: Curves
    ) -> "ModelFolder":
        with atomically(path) as draft:
            draft.mkdir()
            (draft / "model.safetensors").write_bytes(weights)
            (draft / "model.json").write_text(card.model_dump_json(indent=2), "utf-8")
            (draft / "seen.json").write_text(json.dumps([image._asdict() for image in seen]))
            (draft / "curves.json").write_text(json.dumps(curves))
        return cls(path)

    @cached_property
    def card(self) -> ModelCard:
        fields = self._read("model.json")
        require_format(f"The model {self.path}", fields.get("format"), FORMAT_VERSION)
        return ModelCard.model_validate(fields)

    @property
    def weights_file(self) -> Path:
        return self.path / "model.safetensors"

    def is_whole(self) -> bool:
        names = self.weights_file.name, "model.json", "seen.json", "curves.json"
        return all((self.path / name).is_file() for name in names)

    def seen(self) -> list[SeenImage]:
        return [SeenImage(**image) for image in self._read("seen.json")]

    def curves(self) -> Curves:
        return {name: list(map(tuple, curve)) for name, curve in self._read("curves.json").items()}

    def _read(self, name: str) -> Any:
        try:
            return json.loads((self.path / name).read_bytes())
        except (OSError, ValueError) as error:
            raise UserError(
                f"{self.path} is not a whole model folder: cannot read its {name}. "
                "Give the folder that `dfpn run` or `dfpn train` printed."
            ) from error
