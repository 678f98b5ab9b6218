"""What a run remembers besides the learner: its step, curves and best weights."""

import math
from dataclasses import dataclass, field

import torch
from torch import Tensor

from dfpn_core.errors import UserError
from dfpn_core.models.contract import Detector
from dfpn_core.models.folder import Curves
from dfpn_core.training.team import Team
from dfpn_core.training.validation import Validation


class DivergedError(UserError):
    def __init__(self, step: int) -> None:
        super().__init__(
            f"Training diverged by step {step}: the loss or the weights are no longer finite. "
            "Lower the rate with --set optimiser.rate=RATE."
        )


@dataclass
class History:
    """All fields are JSON or tensors, so `vars(history)` goes into a checkpoint as it is."""

    step: int = 0  # How many are done.
    first_step: int = 0  # Above 0 in a run that was forked from another.
    curves: Curves = field(default_factory=dict)
    unlogged: list[dict[str, Tensor]] = field(default_factory=list)
    best_step: int = 0
    best_selection_ap: float = 0.0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def log_steps(self, rate: float, team: Team, device: torch.device) -> None:
        """Average the steps since the last call. Only here does the host wait for the device."""
        rows = [torch.stack(list(figures.values())).to(device) for figures in self.unlogged]
        means = (team.sum(torch.stack(rows).mean(dim=0)) / team.size).tolist()
        if not all(map(math.isfinite, means)):
            raise DivergedError(self.step)
        self._extend(dict(zip(self.unlogged[0], means, strict=True)) | {"rate": rate})
        self.unlogged.clear()

    def log_validation(self, validation: Validation, detector: Detector, keep_last: bool) -> None:
        weights = detector.state_dict()
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise DivergedError(self.step)
        self._extend({f"val/{name}": value for name, value in validation.metrics.items()})
        if keep_last or validation.selection_ap >= self.best_selection_ap:
            self.best_step, self.best_selection_ap = self.step, validation.selection_ap
            self.best_weights = {
                name: tensor.to("cpu", copy=True).contiguous() for name, tensor in weights.items()
            }

    def latest(self, name: str) -> float | None:
        return self.curves[name][-1][1] if name in self.curves else None

    def _extend(self, values: dict[str, float | None]) -> None:
        for name, value in values.items():
            if value is not None:
                self.curves.setdefault(name, []).append((self.step, value))
