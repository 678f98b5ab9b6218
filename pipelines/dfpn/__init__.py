"""Detectors for tiny, crowded objects in drone images.

Example:
    >>> import dfpn
    >>> outcome = dfpn.run("my-flights", minutes=10)
    >>> (found,) = dfpn.load("models:/dfpn@champion").predict("photo.jpg")
"""

import importlib
from typing import TYPE_CHECKING, Any

from dfpn.api import compare, evaluate, export, ingest, load, run, train, tune
from dfpn.labelling import audit, label, unpack
from dfpn.survey import locate, track
from dfpn_core.errors import DamagedError, RunError, ServiceError, UserError

if TYPE_CHECKING:
    from dfpn_components.results import Outcome, Trained
    from dfpn_components.steps.audit import Audited
    from dfpn_components.steps.compare import Compared
    from dfpn_components.steps.label import Labelled
    from dfpn_components.steps.unpack import Unpacked
    from dfpn_core.data.ingest.options import IngestOptions
    from dfpn_core.data.ingest.summary import Ingested
    from dfpn_core.inference.export import Exported
    from dfpn_core.inference.predictor import Prediction, Predictor
    from dfpn_core.inference.survey import Survey
    from dfpn_core.scores import Scores
    from dfpn_core.tracking.run import Tracked

__all__ = [
    "Audited",
    "Compared",
    "DamagedError",
    "Exported",
    "IngestOptions",
    "Ingested",
    "Labelled",
    "Outcome",
    "Prediction",
    "Predictor",
    "RunError",
    "Scores",
    "ServiceError",
    "Survey",
    "Tracked",
    "Trained",
    "Unpacked",
    "UserError",
    "audit",
    "compare",
    "evaluate",
    "export",
    "ingest",
    "label",
    "load",
    "locate",
    "run",
    "track",
    "train",
    "tune",
    "unpack",
]

# Imported when they are asked for, so that `dfpn --help` is instant.
_MODULES = {
    "Audited": "dfpn_components.steps.audit",
    "Compared": "dfpn_components.steps.compare",
    "Exported": "dfpn_core.inference.export",
    "IngestOptions": "dfpn_core.data.ingest.options",
    "Ingested": "dfpn_core.data.ingest.summary",
    "Labelled": "dfpn_components.steps.label",
    "Outcome": "dfpn_components.results",
    "Prediction": "dfpn_core.inference.predictor",
    "Predictor": "dfpn_core.inference.predictor",
    "Scores": "dfpn_core.scores",
    "Survey": "dfpn_core.inference.survey",
    "Tracked": "dfpn_core.tracking.run",
    "Trained": "dfpn_components.results",
    "Unpacked": "dfpn_components.steps.unpack",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
