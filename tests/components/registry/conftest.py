"""A real MLflow server, and models to register there."""

import uuid

import pytest

from components.evaluate import evaluate
from components.ingest import ingest, ingest_for_pipeline
from components.preflight import preflight
from components.register import register
from components.registry import champions
from components.results import Trained, Training
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.evaluation.gate import GateSettings
from tests.servers import mlflow_server
from tests.support import finish, tiny_job

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with mlflow_server(f"sqlite:///{folder}/db", folder / "artifacts") as url:
        yield url, folder / "artifacts"


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """The data, and models that are untrained, weak and strong."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DFPN_HOME", str(folder))
        data = ingest([str(scenes)], IngestOptions(rename={"truck": SCRIPT, "car": "a,b@c $x$"}))
    models = {}
    for name, steps in ("untrained", 2), ("weak", 80), ("strong", 170):
        job = tiny_job(
            Dataset.open(data.uri),
            folder / name,
            f"steps={steps}",
            "batch=8",
            "precision=fp32",
            "level_supervision.onset_epoch=15",
        )
        card = finish(job).card
        models[name] = Trained(
            model=job.model_folder,
            recipe=name,
            steps=steps,
            reused=False,
            protocol="aerial",
            metrics=card.metrics,
        )
    return data, models


@pytest.fixture
def fleet(server, trained, monkeypatch):
    """A new registered model's plan, and a function that registers one of the trained under it."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server[0])
    data, models = ingest_for_pipeline([str(trained[0].uri)], "{}"), trained[1]
    plan = preflight(
        data, f"fleet-{uuid.uuid4().hex[:6]}", ["dfpn-n"], Training(), GateSettings(floor=0.005)
    )
    return plan, lambda name: register(plan, evaluate(plan, models[name]))


@pytest.fixture
def unproved(monkeypatch):
    """For tests about the ledger: each proof starts a process that takes seconds."""
    monkeypatch.setattr(champions, "require_expected_boxes", lambda *_: None)
