"""Detection of tiny, crowded objects: data, models, training, scoring and prediction."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dfpn_core.inference.predictor import Predictor

# Detections shown to people. Scoring goes down to the recipe's `detection.min_score`.
DEFAULT_MIN_SCORE = 0.3


def load(folder: str | Path) -> Predictor:
    """Open a model folder for prediction, on the GPU if there is one."""
    # Imported here so that commands which need no network do not wait for torch.
    from dfpn_core.inference.predictor import Predictor

    return Predictor.open(Path(folder))
