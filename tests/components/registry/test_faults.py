"""Promotion under damage, races and kills."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from dfpn_core.errors import UserError
from tests.components.registry.champions import alias, history
from tests.servers import free_port

pytestmark = pytest.mark.slow


def test_damage_fails_the_run_and_is_never_taken_for_no_champion(fleet, server, home, monkeypatch):
    steps, enter = fleet
    weak, strong = enter("weak"), enter("strong")
    weights = {
        one.version: next(server[1].glob(f"*/{one.mlflow_run}/**/model.safetensors"))
        for one in (weak, strong)
    }
    steps.promote(weak)
    shutil.copy(str(enter("untrained").model / "model.safetensors"), weights[2])
    with pytest.raises(UserError, match=r"model\.safetensors is missing or damaged"):
        steps.promote(strong)
    (weights[2].parent.parent / "check/checksums.json").unlink()
    with pytest.raises(UserError, match="cannot become champion: in a new process it finds"):
        steps.promote(strong)

    for damage, message in (
        (lambda: weights[1].write_text("cut"), "damaged"),
        (weights[1].unlink, "Cannot fetch"),
    ):
        shutil.rmtree(home / "cache/models")
        damage()
        with pytest.raises(UserError, match=message):
            steps.promote(strong)
    assert alias(steps.name) == 1
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(UserError, match="Cannot use MLflow"):
        steps.promote(strong)


PROMOTER = """
import os, sys, time, pathlib
from dfpn_components.context import Context
from dfpn_components.envelope import Envelope
from dfpn_components.registry import champions, ledger, tracking
from dfpn_components.request import Request
from dfpn_components.results import Candidate, DataSummary
from dfpn_components.steps.promote import promote

data, request, candidate, fault, meeting = sys.argv[1:]
champions.require_expected_boxes = lambda *_: None
write, move = ledger.put_if_absent, tracking.Registry.move_alias

def together(*arguments):
    pathlib.Path(meeting, str(os.getpid())).touch()
    while len(os.listdir(meeting)) < 2:
        time.sleep(0.01)
    time.sleep(0.5 * (fault == "race, last"))
    return alone(*arguments)

def die(*_):
    os.kill(os.getpid(), 9)

if "race" in fault:
    write, alone = together, write
ledger.put_if_absent = die if fault == "before the entry" else write
tracking.Registry.move_alias = {
    "before the alias": die, "after the alias": lambda *a: die(move(*a))
}.get(fault, move)
data, request = DataSummary.model_validate_json(data), Request.model_validate_json(request)
entrants = [Envelope(result=Candidate.model_validate_json(candidate))]
print(promote(Context(), data, entrants, request).verdict)
"""


def promoter(steps, candidate, fault, meeting=""):
    command = [
        sys.executable,
        "-c",
        PROMOTER,
        steps.data.model_dump_json(),
        steps.request.model_dump_json(),
        candidate.model_dump_json(),
        fault,
        meeting,
    ]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )


@pytest.mark.parametrize(
    ("last", "verdicts"), [("weak", ["rejected", "promoted"]), ("strong", ["promoted"] * 2)]
)
def test_two_promoters_that_both_saw_no_champion_leave_the_better(
    request, s3, tmp_path, monkeypatch, last, verdicts
):
    monkeypatch.setenv("DFPN_STORAGE", s3)
    steps, enter = request.getfixturevalue("fleet")
    (meeting := tmp_path / "meeting").mkdir()
    racers = [
        (enter(name), "race, last" if name == last else "race") for name in ("weak", "strong")
    ]
    with ThreadPoolExecutor(2) as pool:
        ended = list(pool.map(lambda racer: promoter(steps, *racer, meeting), racers))
    assert [process.stdout.strip() for process in ended] == verdicts, [one.stderr for one in ended]
    assert alias(steps.name) == history(steps.name)[-1][0] == 2


@pytest.mark.parametrize("fault", ["before the entry", "before the alias", "after the alias"])
def test_a_kill_in_mid_promotion_blocks_nothing(fleet, unproved, fault):
    steps, enter = fleet
    weak, strong = enter("weak"), enter("strong")
    steps.promote(weak)
    assert promoter(steps, strong, fault).returncode == -9
    assert steps.promote(strong).champion == alias(steps.name) == 2
    assert history(steps.name) == [(1, "promoted"), (2, "promoted")]
