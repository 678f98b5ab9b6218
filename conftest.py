"""Fixtures that `tests` and `acceptance` share."""

import os
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from hypothesis import settings

import dfpn_components  # noqa: F401 - Turns telemetry off before a test imports MLflow.
from dfpn_core.allocator import collect_rarely
from dfpn_core.data.scenes import write_scenes
from tests.network import is_root_on_loopback_only, private_network
from tests.nodes import two_nodes
from tests.servers import Minio, webhook_server

collect_rarely()
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# No test may touch the developer's own registry, storage or cluster.
for variable in list(os.environ):
    if variable.startswith(
        (
            "AWS_",
            "DFPN_AWS_",
            "DFPN_IMAGE",
            "RAY_",
            "KF_PIPELINES_",
            "DFPN_STORAGE",
            "DFPN_WEBHOOK",
            "MLFLOW_TRACKING",
            "MLFLOW_REGISTRY",
        )
    ):
        del os.environ[variable]
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
paths = str(Path(__file__).with_name("tests") / "startup"), os.environ.get("PYTHONPATH")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


@pytest.fixture(scope="session", autouse=True)
def own_network():
    """For each of pytest's processes, so that one's cluster is no network to the others.

    While a cable has only its IPv6 address, glibc may ask a name server for `localhost`.
    """
    with ExitStack() as stack:
        if is_root_on_loopback_only():
            with suppress(pytest.skip.Exception):  # Not every container allows one.
                stack.enter_context(private_network())
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("DFPN_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("DFPN_TEST_DATA", Path(__file__).parent / "../shared/data"))
    if not folder.is_dir():
        pytest.skip(f"no real data at {folder}; set DFPN_TEST_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    write_scenes(folder, {"train": 24, "val": 4, "test": 24})
    return folder


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(minio, monkeypatch):
    """Points this process and its children at MinIO, and gives a new prefix there."""
    for name, value in minio.environment.items():
        monkeypatch.setenv(name, value)
    return f"s3://dfpn/{uuid.uuid4().hex}"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with two_nodes(hidden=tmp_path_factory.getbasetemp()) as cluster:
        yield cluster


@pytest.fixture
def webhook():
    with webhook_server() as server:
        yield server
