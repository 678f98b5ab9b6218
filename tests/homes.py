"""The pipeline's steps for one registered model, in this process."""

from dataclasses import dataclass

from dfpn_components.context import Context
from dfpn_components.envelope import Envelope
from dfpn_components.request import Request
from dfpn_components.steps.evaluate import evaluate
from dfpn_components.steps.ingest import ingest_into_storage
from dfpn_components.steps.preflight import preflight
from dfpn_components.steps.promote import promote
from dfpn_components.steps.register import register
from dfpn_components.steps.report import report
from dfpn_components.steps.train import train
from dfpn_core.data.ingest.summary import DataSummary
from tests.tiny import TINY


@dataclass
class Steps:
    """Each has a context of its own, as in the graph."""

    data: DataSummary
    request: Request

    @classmethod
    def on(cls, *sources, **fields):
        request = Request(sources=list(map(str, sources)), recipes=["dfpn-n"], **fields)
        return cls(ingest_into_storage(Context(), request), request)

    @property
    def name(self):
        return self.request.name

    def preflight(self):
        return preflight(Context(), self.data, self.request)

    def enter(self, trained):
        return register(Context(), self.data, evaluate(Context(), self.data, trained), self.request)

    def promote(self, *candidates):
        entrants = [Envelope(result=one) for one in candidates]
        return promote(Context(), self.data, entrants, self.request)

    def report(self, verdict):
        return report(Context(), self.data, verdict)

    def all(self):
        """Returns the gate's verdict."""
        self.preflight()
        return self.promote(self.enter(train(Context(), self.data, "dfpn-n", self.request)))


def barely_from(model):
    """Settings that keep a model's weights as they are."""
    same = "steps=1", "optimiser.rate=1e-9", "batch=8", "average_weights=false"
    return [*TINY, *same, f"start={model.path}"]


def week(source, settings):
    return Steps.on(source, overrides=list(settings)).all()
