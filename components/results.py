"""What each step hands to the next, and to the user as JSON."""

from typing import Any

from pydantic import BaseModel, Field

from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.evaluation.gate import Decision, GateSettings
from dfpn_core.evaluation.scores import Metrics, Scores
from dfpn_core.location import Location
from dfpn_core.recipe import ProtocolName
from dfpn_core.search.results import Ranking


class Training(BaseModel):
    """How each recipe is to be trained."""

    overrides: list[str] = []
    minutes: float | None = None
    workers: int = 1
    fresh: bool = False


class Plan(BaseModel):
    """A pipeline run that has passed its checks."""

    data: DataSummary
    name: str
    training: Training
    gate: GateSettings
    fingerprint: str  # Of its data, recipes and code.
    has_work: bool = True


class Search(Ranking):
    steps_trained: int
    steps_without_sharing: int
    recipe: Location  # The winner's settings, as YAML.
    plot: Location


class Trained(BaseModel):
    model: Location
    recipe: str
    steps: int
    reused: bool  # An earlier run with the same key had finished.
    protocol: ProtocolName
    metrics: Metrics  # On val.
    search: Search | None = None


class Evaluated(Trained):
    scores: dict[ProtocolName, Scores]  # On val.
    choice: float  # The common classes' AP, on the val images that may choose between recipes.


class Candidate(Evaluated):
    version: int
    mlflow_run: str


class Failure(BaseModel):
    """A recipe that gave no model."""

    recipe: str
    failure: str
    is_mistake: bool


class Verdict(Decision):
    name: str
    version: int  # The challenger's.
    promoted: bool
    rival: int | None  # The champion that it met.
    champion: int | None  # Afterwards.
    ledger_entry: str  # Stands for the last one that it saw.


class Outcome(Verdict):
    protocol: ProtocolName
    metrics: Metrics  # The challenger's, on val.
    report: Location
    data: DataSummary
    candidates: list[Candidate]
    failures: list[Failure]
    advice: list[str] = Field(default_factory=list)
    unchanged: bool = False  # Nothing was trained: these are the last run's results.

    def headline(self) -> dict[str, Any]:
        keys = {
            "name",
            "version",
            "verdict",
            "promoted",
            "reason",
            "champion",
            "unchanged",
            "report",
        }
        return self.model_dump(mode="json", include=keys)


class Success(BaseModel):
    """The last run of a registered model that wholly succeeded."""

    fingerprint: str
    outcome: Outcome
