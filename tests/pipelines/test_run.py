"""`dfpn run`: the real graph, in real processes."""

import ipaddress
import math
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from dfpn_core.threads import usable_cores
from tests.support import DFPN, TINY, TINY_DMFFPN, dfpn, dfpn_json, sets

pytestmark = pytest.mark.slow
two_cores = pytest.mark.skipif(usable_cores() < 2, reason="two workers need two cores")


def test_runs_are_registered_and_only_a_better_one_is_promoted(scenes, tmp_path):
    # Traps: kfp rewrites "python3" and {{$.x}} in parameters; a user's package could shadow ours.
    folder = tmp_path / "python3 données 100%"
    shutil.copytree(scenes, folder / "python3")
    for file in folder.rglob("*.xml"):
        file.write_text(file.read_text().replace("truck", "{{$.python3}}"))
    (folder / "components").mkdir()
    (folder / "components/__init__.py").write_text("raise SystemExit('shadowed')")
    here = {"cwd": folder, "DFPN_HOME": ""}
    run = "run", "--data", "./python3", "--recipe", "dfpn-n"

    first = dfpn_json(*run, *sets(*TINY, "steps=120", "batch=8"), **here)
    assert (first["name"], first["version"], first["promoted"]) == ("dfpn", 1, True)
    assert first["metrics"]["AP50"] > 0.2
    assert Path(first["report"]).is_relative_to(folder / ".dfpn")

    second = dfpn_json(*run, *sets(*TINY), **here)
    assert (second["version"], second["promoted"], second["champion"]) == (2, False, 1)
    assert "does not beat the champion" in second["reason"]

    scores = dfpn_json("evaluate", "--data", "python3", "--model", "models:/dfpn@champion", **here)
    assert scores["metrics"] == pytest.approx(first["metrics"])


def test_a_mistake_inside_a_step_exits_2_without_a_traceback(tmp_path):
    process = dfpn("run", "--data", tmp_path / "nowhere", "--recipe", "dfpn-n", "--json")
    assert (process.returncode, process.stdout) == (2, "")
    assert "neither a folder" in process.stderr
    assert "Traceback" not in process.stderr


@two_cores
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace to see connections")
def test_a_run_under_ray_attempts_no_connection_beyond_loopback(scenes, tmp_path):
    trace = tmp_path / "trace"
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    strace = "strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-o", trace
    # Libraries go quiet when they see that they are in a test, which would prove nothing.
    as_a_user = "env", "-i", f"PATH={os.environ['PATH']}", f"HOME={tmp_path}"
    run = "run", "--data", scenes, "--recipe", "dfpn-n", "--workers", 2, *sets(*TINY)
    assert dfpn_json(*run, cwd=tmp_path, prefix=(*strace, *as_a_user))["promoted"]

    pattern = r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"'
    targets = set(re.findall(pattern, trace.read_text()))
    assert targets, "Ray's own connections on loopback must show in the trace"
    # A resolver on loopback would pass a name on to the outside.
    assert not [t for t in targets if t[0] == "53" or not ipaddress.ip_address(t[1]).is_loopback]


@two_cores
def test_two_workers_learn_what_one_does_in_two_passes(scenes):
    exact = (
        "precision=fp32",
        "optimiser.kind=sgd",
        "optimiser.rate=0.01",
        "steps=1",
        "micro_batch=2",
    )
    arguments = "train", "--data", scenes, "--recipe", "dfpn-n", *sets(*TINY, *exact)

    def weights(workers):
        # As many threads as each of two workers gets: their number changes the rounding.
        threads = {"OMP_NUM_THREADS": usable_cores() // 2}
        trained = dfpn_json(*arguments, "--fresh", "--workers", workers, **threads)
        return load_file(Path(trained["model"], "model.safetensors"))

    runs = weights(1), weights(2)
    # The class biases all start at one value, so how far they moved is the gradient itself.
    one, two = (run["heads.0.classes.bias"].double() - math.log(1 / 99) for run in runs)
    assert one.abs().max() > 1e-4
    torch.testing.assert_close(two, one, rtol=0.01, atol=1e-6)
    learnt = [
        {key: t for key, t in run.items() if key.endswith(("weight", "bias"))} for run in runs
    ]
    torch.testing.assert_close(*learnt, rtol=0, atol=1e-6)


@two_cores
def test_two_workers_share_a_dmffpn_batch_of_one_and_a_time_budget(scenes):
    settings = sets(*(one for one in TINY_DMFFPN if "steps" not in one), "batch=1")
    arguments = "--recipe", "dmffpn-r18", "--workers", 2, "--minutes", 0.2, *settings
    trained = dfpn_json("train", "--data", scenes, *arguments)
    scores = dfpn_json("evaluate", "--data", scenes, "--model", trained["model"])
    assert trained["metrics"] == pytest.approx(scores["metrics"], abs=0.01)


@two_cores
def test_a_mistake_on_workers_exits_2(scenes):
    settings = sets(*TINY, "optimiser.rate=1000", "steps=40")
    process = dfpn("train", "--data", scenes, "--recipe", "dfpn-n", "--workers", 2, *settings)
    assert (process.returncode, "Error: Training diverged" in process.stderr) == (2, True)
    assert "Traceback" not in process.stderr


def test_sigterm_ends_every_process_of_a_run(scenes, home):
    def processes():
        marker = f"DFPN_HOME={home}\0".encode()
        found = []
        for file in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                found += [file.parent.name] if marker in file.read_bytes() else []
        return found

    def wait_until(condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.2)

    arguments = "run", "--data", scenes, "--recipe", "dfpn-n", *sets(*TINY, "steps=100000")
    with subprocess.Popen([DFPN, *arguments]) as command:
        try:
            wait_until(
                lambda: any("images/s" in f.read_text() for f in home.glob("logs/*/events.jsonl"))
            )
        finally:
            command.send_signal(signal.SIGTERM)
    assert command.returncode == 128 + signal.SIGTERM
    wait_until(lambda: not processes())


def test_two_recipes_are_both_registered_and_the_better_is_promoted(scenes, tmp_path):
    files = []
    for name, settings in ("dmffpn-r18", TINY_DMFFPN), ("dfpn-n", (*TINY, "steps=120", "batch=8")):
        files += "--recipe", tmp_path / f"{name}.yaml"
        files[-1].write_text(dfpn("recipes", name, *sets(*settings)).stdout)
    outcome = dfpn_json("run", "--data", scenes, *files)
    versions = {candidate["recipe"]: candidate["version"] for candidate in outcome["candidates"]}
    assert versions == {"dmffpn-r18": 1, "dfpn-n": 2}
    assert (outcome["version"], outcome["promoted"]) == (2, True)
