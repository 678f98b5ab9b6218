"""A home with its own registry, filled by the pipeline's steps in this process."""

from components.evaluate import evaluate
from components.ingest import ingest
from components.preflight import preflight
from components.promote import promote
from components.register import register
from components.results import Training
from components.train import train
from dfpn_core.evaluation.gate import GateSettings
from dfpn_core.recipes import load_recipe
from tests.support import TINY


def barely_from(model):
    """Settings that keep a model's weights as they are."""
    same = "steps=1", "optimiser.rate=1e-9", "batch=8", "average_weights=false"
    return [*TINY, *same, f"start={model.path}"]


def week(source, settings):
    """Returns the gate's verdict."""
    training = Training(overrides=list(settings))
    plan = preflight(ingest([str(source)]), "dfpn", ["dfpn-n"], training, GateSettings())
    trained = train(plan.data, load_recipe("dfpn-n", settings), training)
    return promote(plan, [register(plan, evaluate(plan, trained))])
