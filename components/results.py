"""What each step hands to the next, and to the user as JSON."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, model_validator

from dfpn_core.evaluation.scores import Metrics, Scores
from dfpn_core.recipe import ProtocolName


class Result(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _from_json(cls, value: Any) -> Any:
        return json.loads(value) if isinstance(value, str) else value


class SplitCounts(BaseModel):
    images: int
    objects: int
    ignored: int


class SkippedFile(BaseModel):
    file: str
    reason: str


class Data(Result):
    version: str
    uri: Path
    classes: tuple[str, ...]
    splits: dict[str, SplitCounts]


class Ingested(Data):
    skipped: list[SkippedFile]


class Trained(Result):
    model: Path
    recipe: str
    steps: int
    reused: bool  # An earlier run with the same key had finished.
    protocol: ProtocolName
    metrics: Metrics  # On val.


class Evaluated(Trained):
    scores: dict[ProtocolName, Scores]  # On val.
    choice: float  # AP on the val images that may choose between recipes.


class Candidate(Evaluated):
    version: int
    mlflow_run: str


class Verdict(Result):
    name: str
    version: int  # The challenger's.
    promoted: bool
    reason: str
    champion: int | None  # Afterwards.
    held_out: dict[int, Scores]  # By version, on the same images.


class Outcome(Verdict):
    protocol: ProtocolName
    metrics: Metrics  # The challenger's, on val.
    report: Path
    data: Data
    candidates: list[Candidate]
