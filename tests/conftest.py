import pytest

from dfpn_core.data.ingest import ingest_folder
from dfpn_core.data.scenes import write_scenes
from tests.support import finish, tiny_job


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, {"train": 24, "val": 4, "test": 6})
    return folder


@pytest.fixture(scope="session")
def dataset(scenes, tmp_path_factory):
    return ingest_folder(scenes, tmp_path_factory.mktemp("store"))[0]


@pytest.fixture(scope="session")
def model(dataset, tmp_path_factory):
    """A model folder that has learnt enough to find some objects."""
    job = tiny_job(dataset, tmp_path_factory.mktemp("run"), "steps=120", "batch=8")
    return finish(job)
