"""What each step hands to the next, and to the user as JSON."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from dfpn_components.envelope import Failure
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.evaluation.gate import Decision, VerdictName
from dfpn_core.location import Location
from dfpn_core.recipe import ProtocolName
from dfpn_core.scores import Metrics, Scores
from dfpn_core.search.results import Ranking


class Plan(BaseModel):
    """A pipeline run that has passed its checks."""

    name: str
    fingerprint: str  # Of its data, recipes and code.
    has_work: bool


class Search(Ranking):
    steps_trained: int
    steps_without_sharing: int
    recipe: Location  # The winner's settings, as YAML.
    plot: Location


class Trained(BaseModel):
    """A model folder, and how it was come by."""

    model: Location
    recipe: str
    steps: int
    reused: bool  # An earlier run with the same key had finished.
    protocol: ProtocolName
    metrics: Metrics  # On val.
    search: Search | None = None


class Evaluated(Trained):
    scores: dict[ProtocolName, Scores]  # On val.
    selection_ap: float  # The common classes' AP, on the selection images.


class Candidate(Evaluated):
    version: int
    uri: str  # As models:/NAME/VERSION.
    mlflow_run: str


class Verdict(Decision):
    name: str
    version: int  # The challenger's.
    promoted: bool
    rival: int | None  # The champion that it met.
    champion: int | None  # Afterwards.
    ledger_entry: str  # Stands for the last one that it saw.
    candidates: list[Candidate]
    failures: list[Failure]  # Of the recipes that gave no model.

    @property
    def challenger(self) -> Candidate:
        return next(one for one in self.candidates if one.version == self.version)


class Outcome(Verdict):
    """How a run has ended."""

    protocol: ProtocolName
    metrics: Metrics  # The challenger's, on val.
    report: Location
    data: DataSummary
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


class Conclusion(Candidate):
    """A run's best model, and what became of it."""

    verdict: VerdictName | Literal["unchanged"]


class Success(BaseModel):
    """The last run of a registered model that wholly succeeded."""

    fingerprint: str
    outcome: Outcome
