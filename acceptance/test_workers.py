"""Two workers under the private Ray, in the cases that are awkward for them."""

import pytest

from tests.support import dfpn, dfpn_json, sets
from tests.tiny import TINY, TINY_DMFFPN


def test_two_workers_share_a_dmffpn_batch_of_one_and_a_time_budget(scenes):
    settings = sets(*(one for one in TINY_DMFFPN if "steps" not in one), "batch=1")
    arguments = "--recipe", "dmffpn-r18", "--workers", 2, "--minutes", 0.2, *settings
    trained = dfpn_json("train", "--data", scenes, *arguments)
    scores = dfpn_json("evaluate", "--data", scenes, "--model", trained["model"])
    assert trained["metrics"] == pytest.approx(scores["metrics"], abs=0.01)


def test_a_mistake_on_workers_exits_2(scenes):
    settings = sets(*TINY, "optimiser.rate=1e9", "steps=40")
    process = dfpn("train", "--data", scenes, "--recipe", "dfpn-n", "--workers", 2, *settings)
    assert process.returncode == 2
    assert "Error: Training diverged" in process.stderr
    assert "Traceback" not in process.stderr
