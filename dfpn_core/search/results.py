"""What a search reports. Reading it needs no torch."""

from typing import Any, Literal

from pydantic import BaseModel

from dfpn_core.evaluation.bootstrap import Interval
from dfpn_core.location import Location
from dfpn_core.scores import Metrics

TrialState = Literal["finished", "stopped", "diverged"]


class TrialResult(BaseModel):
    name: str
    settings: dict[str, Any]  # Empty for the control.
    state: TrialState
    first_step: int
    last_step: int
    steps: int  # Of the whole run.
    model: Location | None = None
    metrics: Metrics = {}  # Under `aerial`, on the selection images.
    gain: Interval | None = None  # Over the control, as wide as the number of trials demands.

    @property
    def described(self) -> str:
        return ", ".join(f"{key} {value}" for key, value in self.settings.items())


class Ranking(BaseModel):
    control: TrialResult
    trials: list[TrialResult]  # Best first.
    winner: str
    reason: str
    images: int

    @property
    def runs(self) -> list[TrialResult]:
        return [self.control, *self.trials]

    @property
    def best(self) -> TrialResult:
        return next(run for run in self.runs if run.name == self.winner)
