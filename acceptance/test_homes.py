"""A home over months: made by the last release, moved, interrupted, and cleaned."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from tests.harms import zero
from tests.support import Command, dfpn, dfpn_json, sets
from tests.tiny import TINY

CHECKOUT = Path(__file__).resolve().parent.parent
RELEASE = "e2c94f6"
CHAMPION = "models:/dfpn@champion"
BOTH_RELEASES = """
import sys, mlflow
for version in sys.argv[1:]:
    model = mlflow.pyfunc.load_model(f"models:/dfpn/{version}")
    assert model.predict(model.input_example, {"min_score": 0.01})["detections"][0]
"""


def test_a_home_of_the_last_release_works_after_a_move(scenes, tmp_path):
    (old := tmp_path / "release").mkdir()
    archive = subprocess.check_output(["git", "archive", RELEASE], cwd=CHECKOUT)
    subprocess.run(["tar", "x"], input=archive, cwd=old, check=True)
    (project := tmp_path / "project").mkdir()

    def released(*arguments):
        main = sys.executable, "-c", "from pipelines.cli.main import main; main()"
        environment = os.environ | {"PYTHONPATH": str(old), "DFPN_HOME": ""}
        command = [*main, *map(str, arguments), "--json"]
        return json.loads(subprocess.check_output(command, cwd=project, env=environment))

    def run(steps):
        return "run", "--data", scenes, "--recipe=dfpn-n", *sets(*TINY, "batch=8", f"steps={steps}")

    assert released(*run(70), "--floor=0")["promoted"]
    boxes = released("predict", CHAMPION, scenes / "val")
    assert any(image["detections"] for image in boxes)
    here = {"cwd": project.rename(tmp_path / "projet déplacé"), "DFPN_HOME": ""}

    assert dfpn_json("predict", CHAMPION, scenes / "val", **here) == boxes
    outcome = dfpn_json(*run(220), **here)
    assert (outcome["verdict"], outcome["rival"]) == ("promoted", 1)
    assert dfpn_json("models", "rollback", **here)["champion"] == 1
    assert dfpn_json("predict", CHAMPION, scenes / "val", **here) == boxes

    home = here["cwd"] / ".dfpn"
    uri = {"MLFLOW_TRACKING_URI": f"sqlite:///{home}/mlflow/mlflow.db", "PYTHONPATH": ""}
    for order in "12", "21":
        subprocess.check_call(
            [sys.executable, "-I", "-c", BOTH_RELEASES, *order], env=os.environ | uri
        )

    dfpn_json("clean", "--yes", **here)
    for weights in home.glob("mlflow/artifacts/**/model.safetensors"):
        zero(weights, np.random.default_rng(0))
    assert "is missing or damaged" in dfpn("predict", CHAMPION, scenes / "val", **here).stderr
    assert not project.exists()


def test_ctrl_c_while_the_database_is_built_breaks_nothing(tmp_path):
    for number, delay_s in enumerate(np.linspace(0, 1.5, 6)):
        home = tmp_path / str(number)
        with Command("models", "list", DFPN_HOME=home) as command:
            command.wait_for(lambda home=home: any(home.glob("mlflow/*.db")))
            time.sleep(delay_s)
            command.process.send_signal(signal.SIGKILL if number % 2 else signal.SIGINT)
            command.process.wait()
        assert dfpn_json("models", "list", DFPN_HOME=home) == []


def test_twenty_runs_and_clean_leave_only_models_data_and_records(scenes, home, tmp_path):
    (scratch := tmp_path / "tmp").mkdir()

    def run(*settings):
        return "run", "--data", scenes, "--recipe=dfpn-n", "--floor=0", *sets(*TINY, *settings)

    for number in range(20):
        if number % 4 == 3:
            endless = run("steps=100000", f"seed={number}")
            with Command(*endless, TMPDIR=scratch) as command:
                command.wait_for(lambda: "from step" in command.said)
                # Beside a running job, which it leaves its files.
                assert any("runs/" in one for one in dfpn_json("clean", "--yes")["in_use"])
                command.process.send_signal(signal.SIGTERM)
                command.process.wait()
            assert list(home.glob("runs/*/checkpoints/*"))
        else:
            last = dfpn_json(*run(f"seed={number // 2}"), TMPDIR=scratch)
    assert dfpn_json("clean", "--yes")["freed_bytes"] > 0

    kept = (
        r"datasets/(shards|sound|versions|sources|places/\w+)/[^./][^/]*",
        r"runs/\w+/(model/[^/]+|val\.parquet)",
        r"(ledgers|reports|mlflow)/.*",
        r"pipeline-runs/dfpn\.last-success\.json",
        r"(locks/)?\.[\w.-]*(lock|in-use)",
    )
    files = (file.relative_to(home).as_posix() for file in home.rglob("*") if file.is_file())
    assert [file for file in files if not re.fullmatch("|".join(kept), file)] == []
    (model,) = dfpn_json("models", "list")
    assert len(list(home.glob("runs/*"))) == len(model["versions"]) == 10
    assert [one.name for one in scratch.iterdir() if "torchinductor" not in one.name] == []
    assert dfpn_json(*run("seed=9"))["version"] == last["version"]
    assert dfpn_json("evaluate", "--data", scenes, "--model", CHAMPION)["images"] == 4
