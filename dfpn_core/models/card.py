"""A model's description, as its folder and its ONNX export hold it."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from dfpn_core.data.framing import Framing
from dfpn_core.errors import DamagedError, require_format
from dfpn_core.recipe import ProtocolName, Recipe
from dfpn_core.scores import Metrics

FORMAT_VERSION = 4
REMEDY = "Copy or pull the model again, or train it anew with --fresh."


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
    min_scores: tuple[float, ...] = ()  # That threshold for each class, from format 4.

    @classmethod
    def checked(cls, fields: dict[str, Any], origin: Path) -> "ModelCard":
        require_format(f"The model {origin}", fields.get("format"), FORMAT_VERSION)
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise DamagedError(origin, REMEDY) from error

    @property
    def thresholds(self) -> tuple[float, ...]:
        return self.min_scores or (self.min_score,) * len(self.classes)

    @property
    def result_ids(self) -> tuple[int, ...]:
        """What result files call each class."""
        return self.class_ids or tuple(range(1, len(self.classes) + 1))
