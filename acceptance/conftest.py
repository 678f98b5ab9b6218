import subprocess
from pathlib import Path

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.acceptance)


@pytest.fixture(scope="session")
def isolated():
    """A prefix that gives a command loopback as its only network, where the kernel allows it."""
    prefix = "unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "isolated"
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        return ()
    return prefix
