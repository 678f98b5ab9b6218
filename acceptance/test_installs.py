"""Each way of installing runs the demo, from the committed code, in a new environment."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dfpn
from acceptance.test_own_folder import SCRIPT
from dfpn_core.models.folder import ModelFolder
from tests.flights import write_flight, write_geotiff
from tests.support import assert_same_boxes, in_fp32, write_project
from tests.tiny import TINY

CHECKOUT = Path(__file__).resolve().parent.parent
SURVEY = """
import json, dfpn
survey = dfpn.locate("model.onnx", "map.tif")
tracked = dfpn.track("model.onnx", "clip.mp4", out="out")
survey.write("map.geojson")
print(json.dumps([survey.counts, tracked.counts]))
"""
PREDICT = """
import json, sys, dfpn
print(json.dumps(dfpn.load(sys.argv[1]).predict(sys.argv[2], 0.05)[0].to_json()))
"""


def call(*command, cwd=None):
    environment = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "MAKEFLAGS")}
    return subprocess.run(
        command, cwd=cwd, env=environment, check=True, stdout=subprocess.PIPE
    ).stdout


def megabytes(folder):
    return int(call("du", "--summarize", "--block-size=1MB", folder).split()[0])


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
def test_the_installed_package_runs_the_demo_elsewhere(
    way, environment, scenes, tmp_path, isolated
):
    pip, package = environment / "pip", f"git+{CHECKOUT.as_uri()}"
    call(pip, "uninstall", "--quiet", "--yes", "dfpn")
    if way == "wheel":
        call(pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("dfpn-*.whl")
    call(pip, "install", "--quiet", package)
    project = write_project(tmp_path / "project", is_package=way == "wheel")
    in_project = *isolated, "env", "PYTHONPATH=."
    assert_demo_passes(environment / "dfpn", project, in_project)
    (project / "script.py").write_text(SCRIPT)
    call(*in_project, environment / "python", "script.py", scenes, *TINY, cwd=project)


def test_the_light_install_is_small_and_gives_the_same_boxes(scenes, tmp_path):
    trained = dfpn.train(scenes, "dfpn-n", overrides=[*TINY, "steps=120", "batch=8"])
    folder = in_fp32(ModelFolder(Path(str(trained.model))), tmp_path)
    file, photo = dfpn.export(folder, tmp_path / "model.onnx"), scenes / "val/scene-val-0000.jpg"
    call(sys.executable, "-m", "venv", light := tmp_path / "light")
    empty_mb = megabytes(light)  # pip and setuptools.
    address = f"git+file://localhost{CHECKOUT}#subdirectory=light"  # Older pips insist on a host.
    call(light / "bin/pip", "install", "--quiet", address)
    size_mb = megabytes(light) - empty_mb
    print(f"The light install adds {size_mb} MB to an empty environment's {empty_mb}")
    assert size_mb < 400
    found = call(light / "bin/python", "-c", PREDICT, file, photo, cwd=tmp_path)
    assert_same_boxes(dfpn.load(folder).predict(photo, 0.05), [json.loads(found)])

    still = np.array(Image.open(photo))
    write_geotiff(tmp_path / "map.tif", still)
    write_flight(tmp_path / "clip.mp4", still, [np.eye(3)] * 12, still.shape[1::-1])
    call(light / "bin/pip", "install", "--quiet", f"dfpn-light[survey] @ {address}")
    counts = json.loads(call(light / "bin/python", "-c", SURVEY, cwd=tmp_path))
    whole = dfpn.locate(file, tmp_path / "map.tif"), dfpn.track(file, tmp_path / "clip.mp4")
    assert counts == [one.counts for one in whole]
    assert all(one["car"] for one in counts)
