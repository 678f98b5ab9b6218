"""Detectors for tiny, crowded objects in drone images.

Example:
    >>> import dfpn
    >>> outcome = dfpn.run("my-flights", minutes=10)
    >>> (found,) = dfpn.load("models:/dfpn@champion").predict("photo.jpg")
"""

import importlib
from typing import TYPE_CHECKING, Any

from dfpn.api import evaluate, export, ingest, load, run, train, tune
from dfpn_core.errors import DamagedError, RunError, ServiceError, UserError

if TYPE_CHECKING:
    from dfpn_components.results import Outcome, Trained
    from dfpn_core.data.ingest.options import IngestOptions
    from dfpn_core.data.ingest.summary import Ingested
    from dfpn_core.inference.predictor import Prediction, Predictor
    from dfpn_core.scores import Scores

__all__ = [
    "DamagedError",
    "IngestOptions",
    "Ingested",
    "Outcome",
    "Prediction",
    "Predictor",
    "RunError",
    "Scores",
    "ServiceError",
    "Trained",
    "UserError",
    "evaluate",
    "export",
    "ingest",
    "load",
    "run",
    "train",
    "tune",
]

# Imported when they are asked for, so that `dfpn --help` is instant.
_MODULES = {
    "IngestOptions": "dfpn_core.data.ingest.options",
    "Ingested": "dfpn_core.data.ingest.summary",
    "Outcome": "dfpn_components.results",
    "Prediction": "dfpn_core.inference.predictor",
    "Predictor": "dfpn_core.inference.predictor",
    "Scores": "dfpn_core.scores",
    "Trained": "dfpn_components.results",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
