"""Each way of installing runs the demo, from the committed code, in a new environment."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parent.parent


def call(*command, cwd=None):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "MAKEFLAGS")}
    return subprocess.run(
        command, cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE
    ).stdout


def assert_demo_passes(command, folder, isolated):
    outcome = json.loads(call(*isolated, command, "run", "--json", cwd=folder))
    assert (outcome["name"], outcome["champion"]) == ("dfpn-demo", 1)
    assert outcome["held_out"]["1"]["metrics"]["AP50"] > 0.5


def test_make_demo_in_a_fresh_clone(tmp_path, isolated):
    clone = tmp_path / "a clone"
    call("git", "clone", "--quiet", CHECKOUT, clone)
    call("make", "install", cwd=clone)
    start = time.monotonic()
    print(call(*isolated, "make", "demo", cwd=clone).decode())
    print(f"make demo took {time.monotonic() - start:.0f} s")
    assert_demo_passes(clone / ".venv/bin/dfpn", clone, isolated)


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Shared, so that the dependencies are installed once."""
    folder = tmp_path_factory.mktemp("environment")
    call(sys.executable, "-m", "venv", folder)
    return folder / "bin"


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_installed_package_runs_the_demo_elsewhere(way, environment, tmp_path, isolated):
    pip, package = environment / "pip", f"git+{CHECKOUT.as_uri()}"
    call(pip, "uninstall", "--quiet", "--yes", "dfpn")
    if way == "wheel":
        call(pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("dfpn-*.whl")
    call(pip, "install", "--quiet", package)
    assert_demo_passes(environment / "dfpn", tmp_path, isolated)
