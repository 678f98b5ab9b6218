"""Who is champion, by MLflow and by the ledger."""

from mlflow import MlflowClient

from dfpn_components.registry.champions import Champions
from tests.support import registry


def alias(name):
    return int(MlflowClient().get_registered_model(name).aliases["champion"])


def history(name):
    return [(entry.version, entry.action) for entry in Champions(registry(), name).history()]
