"""A real MLflow server, and models to register there."""

import uuid

import pytest

import dfpn
from dfpn_components.registry import champions
from tests.homes import Steps, barely_from
from tests.servers import mlflow_server
from tests.tiny import TINY

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with mlflow_server(f"sqlite:///{folder}/db", folder / "artifacts") as url:
        yield url, folder / "artifacts"


@pytest.fixture(scope="session")
def trained(scenes, model, tmp_path_factory):
    """The data, and models that are untrained, weak and strong."""
    renames = {"truck": SCRIPT, "car": "a,b@c $x$"}
    own = "batch=8", "level_supervision.onset_epoch=30"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DFPN_HOME", str(tmp_path_factory.mktemp("trained")))
        data = dfpn.ingest(scenes, reading=dfpn.IngestOptions(rename=renames))
        return data, {
            name: dfpn.train(data, "dfpn-n", overrides=[*settings, *own, f"name={name}"])
            for name, settings in {
                "untrained": [*TINY, "steps=2"],
                "weak": [*barely_from(model), "detection.max_detections=4"],  # A scene has more.
                "strong": [*barely_from(model), "steps=20", "precision=fp32"],
            }.items()
        }


@pytest.fixture
def fleet(server, trained, monkeypatch):
    """A new registered model's steps, and a function that registers one of the trained under it."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server[0])
    steps = Steps.on(trained[0].uri, name=f"fleet-{uuid.uuid4().hex[:6]}", floor=0.005)
    steps.preflight()
    return steps, lambda name: steps.enter(trained[1][name])


@pytest.fixture
def unproved(monkeypatch):
    """For tests about the ledger: each proof starts a process that takes seconds."""
    monkeypatch.setattr(champions, "require_expected_boxes", lambda *_: None)
