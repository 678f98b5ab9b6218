import json
import sys

import pytest
from filelock import FileLock

from dfpn.cli.main import main
from dfpn_core.inference.export import Exported, export_onnx
from dfpn_core.models.folder import ModelFolder
from tests.support import in_fp32
from tests.tiny import finish, ingested, tiny_job


@pytest.fixture(scope="session")
def dataset(scenes, tmp_path_factory):
    return ingested(scenes, tmp_path_factory.mktemp("store"))[0]


@pytest.fixture(scope="session")
def shared(tmp_path_factory, worker_id):
    """A folder that all test processes have."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


@pytest.fixture(scope="session")
def model(dataset, shared):
    """A model folder that has learnt enough to find most objects."""
    job = tiny_job(dataset, shared / "model-run", "steps=220", "batch=8")
    with FileLock(shared / "model.lock"):
        return ModelFolder(shared / "model-run/model") if job.is_finished() else finish(job)


@pytest.fixture(scope="session")
def exported(model, shared):
    """A copy of the model that predicts in fp32, and its ONNX file."""
    folder, file = shared / "fp32", shared / "model.onnx"
    with FileLock(shared / "export.lock"):
        if not file.exists():
            export_onnx(ModelFolder(in_fp32(model, shared)), Exported(file=file, nms=True))
    return folder, file


@pytest.fixture
def call(monkeypatch, capsys):
    """Runs a command through the real entry point, in this process."""
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["dfpn", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        output = capsys.readouterr()
        assert (exit_.value.code or 0) == status, output.err
        return json.loads(output.out) if "--json" in arguments else output.out + output.err

    return call
