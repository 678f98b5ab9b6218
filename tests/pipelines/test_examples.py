"""The tutorial and the examples, as a reader runs them. test_run.py runs the example pipeline."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dfpn
from tests.infra.documents import ROOT
from tests.support import dfpn_json, sets
from tests.tiny import TINY

pytestmark = pytest.mark.slow
SHORT = shlex.join(sets(*TINY, "steps=100", "batch=8"))
WHOLE = pytest.param("--minutes 1", marks=pytest.mark.acceptance)


@pytest.mark.parametrize("budget", [SHORT, WHOLE], ids=["short", "whole"])
def test_the_tutorials_commands_give_its_verdicts(call, tmp_path, monkeypatch, budget):
    text = (ROOT / "docs/tutorial.md").read_text().replace("--minutes 1", budget)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    checked = []
    for kind, block, shown in re.findall(
        r"```(sh|python)\n(.*?)```(?:\s+```text\n(.*?)```)?", text, re.S
    ):
        said = ""
        if kind == "python":
            exec(block, {})
        for program, *arguments in map(shlex.split, block.splitlines() * (kind == "sh")):
            if program == "dfpn":
                said += call(*arguments)
            elif program == "python":
                subprocess.check_call([sys.executable, *arguments])
        # Scores differ a little between processors, and so do the versions of generated JPEGs.
        for phrase in re.findall(
            r"Promoted\. Version \d \w+|dfpn: version \d is \w+|Sources: .*", shown
        ):
            assert phrase in said, said
            checked.append(phrase)
    assert len(checked) == 4
    assert len(list(tmp_path.glob("to-label/images/*/*.jpg"))) == 20
    assert all((tmp_path / name).stat().st_size for name in ("sheet.jpg", "found", "drawn.jpg"))


def test_the_components_run_one_by_one_in_a_plain_pipeline(scenes, tmp_path):
    command = sys.executable, ROOT / "examples/one_by_one.py", scenes, *TINY
    active = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    said = subprocess.check_output(command, cwd=tmp_path, env=active, text=True)
    assert dfpn.load(said.split()[-1]).classes == ("car", "person", "truck")


def test_a_third_detector_is_one_folder(scenes, tmp_path):
    shutil.copytree(ROOT / "dfpn_core", tmp_path / "dfpn_core")
    shutil.copytree(ROOT / "examples/centres", tmp_path / "dfpn_core/models/centres")
    train = "train", "--data", scenes, "--recipe=centres", "--set=steps=200"
    trained = dfpn_json(*train, PYTHONPATH=tmp_path)
    assert trained["metrics"]["AP50"] > 0.2
    export = "export", trained["model"], "--out", (file := tmp_path / "centres.onnx")
    assert dfpn_json(*export, PYTHONPATH=tmp_path)["file"] == str(file)


def test_nothing_is_installed_under_a_name_that_users_give_their_own(tmp_path):
    names = "components", "pipelines", "tests", "benchmarks", "dfpn", "dfpn_components", "dfpn_core"
    program = f"import importlib.util as u; print([int(bool(u.find_spec(n))) for n in {names}])"
    environment = os.environ | {"PYTHONPATH": ""}
    found = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment)
    assert json.loads(found) == [0] * 4 + [1] * 3
