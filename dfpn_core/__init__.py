"""Detection of tiny, crowded objects: data, models, training, scoring and prediction."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dfpn_core.inference.predictor import Predictor


# In AP: what a first model or a new class must reach, and how far a class may fall.
DEFAULT_FLOOR = DEFAULT_MARGIN = 0.02


def load(folder: str | Path) -> Predictor:
    """Open a model folder for prediction, on the GPU if there is one; or an ONNX export."""
    # Imported here so that commands which need no network do not wait for torch.
    from dfpn_core.inference.predictor import Predictor

    return Predictor.open(Path(folder).expanduser())
