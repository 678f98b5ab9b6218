"""Detection of tiny, crowded objects: data, models, training, scoring and prediction."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dfpn_core.inference.predictor import Predictor

# ONNX Runtime reads this on import. Left alone, it reports to its maker and stores a device id.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
# torch's threads would spin for milliseconds, waiting for one whose core another program holds.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")

# In AP: what a first model or a new class must reach, and how far a class may fall.
DEFAULT_FLOOR = DEFAULT_MARGIN = 0.02


def load(folder: str | Path) -> Predictor:
    """Open a model folder for prediction, on the GPU if there is one; or an ONNX export."""
    # Imported here so that commands which need no network do not wait for torch.
    from dfpn_core.inference.predictor import Predictor

    return Predictor.open(Path(folder).expanduser())
