"""A Kubeflow team's own project, with a `components/` and a `pipelines/` of its own."""

import os
import subprocess
import sys

import pytest

from tests.support import dfpn_json, sets, write_project
from tests.tiny import TINY

SCRIPT = """
import sys
import components.train, pipelines.retrain
import dfpn, ray

assert components.train.OWNER == pipelines.retrain.OWNER == "the user"
# Twice under Ray in one process, which has imported Ray itself.
tuned = dfpn.tune(sys.argv[1], "dfpn-n", overrides=sys.argv[2:] + ["search.onset_shares=[0.5]"])
trained = dfpn.train(sys.argv[1], tuned.search.recipe, workers=2)
assert len(dfpn.load(trained).predict(f"{sys.argv[1]}/val/scene-val-0000.jpg", 0.001)[0])
"""


@pytest.mark.parametrize("path", ["", "."], ids=["plain", "PYTHONPATH"])
@pytest.mark.parametrize("is_package", [True, False], ids=["packages", "folders"])
def test_in_their_own_folder(scenes, tmp_path, is_package, path):
    here = {"cwd": write_project(tmp_path / "project", is_package), "PYTHONPATH": path}
    assert dfpn_json("run", *sets("steps=20", "batch=4"), "--floor=0", **here)["promoted"]
    search = "search={onset_shares: [0.5], weights: [2]}"
    options = "--data", scenes, "--recipe=dfpn-n"
    assert dfpn_json("tune", *options, *sets(*TINY, search), **here)["trials"]
    assert dfpn_json("train", *options, "--workers=2", *sets(*TINY), **here)["steps"] == 6
    (here["cwd"] / "script.py").write_text(SCRIPT)
    subprocess.check_call(
        [sys.executable, "script.py", scenes, *TINY, "seed=1"],
        cwd=here["cwd"],
        env=os.environ | {"PYTHONPATH": path},
    )
