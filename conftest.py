"""Fixtures that `tests` and `acceptance` share."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

import components  # noqa: F401 - Turns telemetry off before a test imports MLflow.

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# No test may touch the developer's own registry, storage or cluster.
for variable in ("DFPN_STORAGE", "MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "RAY_ADDRESS"):
    os.environ.pop(variable, None)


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
