import json
import sys

import pytest
from filelock import FileLock

from dfpn.cli.main import main
from dfpn_core.models.folder import ModelFolder
from tests.support import finish, ingested, tiny_job


@pytest.fixture(scope="session")
def dataset(scenes, tmp_path_factory):
    return ingested(scenes, tmp_path_factory.mktemp("store"))[0]


@pytest.fixture(scope="session")
def model(dataset, tmp_path_factory, worker_id):
    """A model folder that has learnt enough to find most objects. Test processes share it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "model-run"
    job = tiny_job(dataset, folder, "steps=120", "batch=8")
    with FileLock(folder.with_suffix(".lock")):
        return ModelFolder(folder / "model") if job.is_finished() else finish(job)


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
