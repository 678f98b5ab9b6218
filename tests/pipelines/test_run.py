"""`dfpn run`: the real graph, in real processes."""

import ipaddress
import json
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from mlflow import MlflowClient

from dfpn import load
from dfpn_core.recipes import as_yaml, load_recipe
from dfpn_core.threads import usable_cores
from tests.infra.documents import ROOT
from tests.servers import wait_until
from tests.support import Command, dfpn, dfpn_json, processes_of, sets, write_project
from tests.tiny import TINY, TINY_DMFFPN

pytestmark = pytest.mark.slow
two_cores = pytest.mark.skipif(usable_cores() < 2, reason="two workers need two cores")


def test_a_mistake_inside_a_step_exits_2_without_a_traceback(tmp_path):
    process = dfpn("run", "--data", tmp_path / "nowhere", "--recipe", "dfpn-n", "--json")
    assert (process.returncode, process.stdout) == (2, "")
    assert "There is no folder" in process.stderr
    assert "Traceback" not in process.stderr


@two_cores
@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace to see connections")
def test_a_search_on_two_workers_attempts_no_connection_beyond_loopback(scenes, tmp_path):
    """In a team's own folder, with a step of its own."""
    trace = tmp_path / "trace"
    calls = "trace=connect,sendto,sendmsg,sendmmsg"
    strace = "strace", "-f", "--seccomp-bpf", "-qq", "-s0", "-e", calls, "-o", trace
    # Libraries go quiet when they see that they are in a test, which would prove nothing.
    as_a_user = "env", "-i", f"PATH={os.environ['PATH']}", f"HOME={tmp_path}"
    search = "search={onset_shares: [0.5], weights: [2]}"
    run = (
        "run",
        "--data",
        scenes,
        "--recipe",
        "dfpn-n",
        "--workers",
        2,
        "--floor",
        0,
        f"--pipeline={ROOT}/examples/export_champion.py",
        *sets(*TINY, search, "batch=16"),  # Shares of eight need no traffic for batch norm.
    )
    project = write_project(tmp_path / "project", is_package=True)
    outcome = dfpn_json(
        *run, cwd=project, prefix=(*strace, *as_a_user, f"PYTHONPATH=.:{ROOT}/tests/startup")
    )
    (exported,) = project.glob(".dfpn/logs/**/*.onnx")
    assert load(exported).classes == ("car", "person", "truck")
    assert (outcome["promoted"], outcome["candidates"][0]["search"]["steps_trained"]) == (True, 9)

    pattern = r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"'
    targets = set(re.findall(pattern, trace.read_text()))
    assert targets, "Ray's own connections on loopback must show in the trace"
    # A resolver on loopback would pass a name on to the outside.
    assert not [t for t in targets if t[0] == "53" or not ipaddress.ip_address(t[1]).is_loopback]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_every_process_of_a_run_and_repeating_it_resumes(
    scenes, home, s3, minio, webhook, number
):
    arguments = "run", "--data", scenes, "--recipe", "dfpn-n", *sets(*TINY, "steps=100000")
    environment = {
        "DFPN_STORAGE": s3,
        "DFPN_CHECKPOINT_SECONDS": 0.5 if number == signal.SIGKILL else 3600,
        "DFPN_WEBHOOK_URL": webhook.url,
    }
    with Command(*arguments, **environment) as command:
        command.wait_for(lambda: "from step" in command.said)
        if number == signal.SIGKILL:
            command.wait_for(lambda: any("/checkpoints/" in key for key in minio.keys(s3)))
        command.process.send_signal(number)
        assert command.process.wait() in (128 + number, -number)
    wait_until(lambda: not processes_of(home))
    told = ["The run was stopped by a signal or Ctrl-C."] if number == signal.SIGTERM else []
    assert [call["failure"] for call in webhook.calls] == told
    with Command(*arguments, **environment) as command:
        command.wait_for(lambda: "from step" in command.said)
        assert "Resuming" in command.said
        assert "from step 0 " not in command.said


@two_cores
def test_ctrl_c_saves_a_checkpoint_and_ends_every_process_of_ray(scenes, home):
    with Command(
        "train",
        "--data",
        scenes,
        "--recipe",
        "dfpn-n",
        "--workers",
        2,
        *sets(*TINY, "steps=100000"),
    ) as command:
        command.wait_for(lambda: "with 2 workers" in command.said)
        command.process.send_signal(signal.SIGINT)
        assert command.process.wait() == 130
        assert "Traceback" not in command.said
    assert list(home.glob("runs/*/checkpoints/*.safetensors"))
    wait_until(lambda: not processes_of(home))


def test_a_search_keeps_its_results_where_it_was_told_and_its_recipe_gives_its_model(
    scenes, tmp_path
):
    shutil.copytree(scenes, tmp_path / "data")
    here = {"cwd": tmp_path, "DFPN_HOME": "./home"}
    tuned = dfpn_json(
        "tune",
        "--data",
        "./data",
        "--recipe",
        "dfpn-n",
        "--out",
        "./out",
        *sets(*TINY, "epochs=10", "steps=10"),
        **here,
    )
    assert len(tuned["trials"]) == 12
    assert tuned["steps_trained"] == 40
    assert tuned["steps_without_sharing"] == 120
    assert {file.name for file in (tmp_path / "out").iterdir()} == {
        ".dfpn-tune.json",
        "model",
        "search.json",
        "search.svg",
        "winner.yaml",
    }
    assert tuned["model"] == str(tmp_path / "out/model")

    trial = tuned["trials"][0]
    onset, top = trial["settings"].values()
    for changes, folder in (
        ([], tuned["model"]),
        ([f"level_supervision={{onset_epoch: {onset}, top: {top}}}"], trial["model"]),
    ):
        plain = dfpn_json(
            "train", "--data", "./data", "--recipe", "./out/winner.yaml", *sets(*changes), **here
        )
        assert plain["search"] is None
        assert (
            len({Path(one, "model.safetensors").read_bytes() for one in (plain["model"], folder)})
            == 1
        )

    (tmp_path / "home").rename(moved := tmp_path / "moved")
    removed = dfpn_json("clean", "--yes", DFPN_HOME=moved)["removed"]
    assert sum(one["kind"] == "a trial that lost" for one in removed) >= 11
    again = "tune", "--data=./data", "--recipe=dfpn-n", *sets(*TINY, "epochs=10", "steps=10")
    assert dfpn_json(*again, cwd=tmp_path, DFPN_HOME=moved)["model"].startswith(str(moved))

    client = MlflowClient(f"sqlite:///{moved}/mlflow/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("dfpn").experiment_id])
    (parent,) = (run for run in runs if "mlflow.parentRunId" not in run.data.tags)
    assert [run.data.tags.get("mlflow.parentRunId") for run in runs].count(parent.info.run_id) == 13


@pytest.mark.acceptance
def test_the_better_recipe_is_promoted_and_one_that_fails_then_fails_the_run(scenes, tmp_path):
    files = []
    for name, base, settings in (
        ("wild", "dfpn-n", (*TINY, "optimiser.rate=1e9", "steps=40")),
        ("weak", "dmffpn-r18", TINY_DMFFPN),
        ("strong", "dfpn-n", (*TINY, "steps=120", "batch=8")),
    ):
        files += "--recipe", tmp_path / f"{name}.yaml"
        files[-1].write_text(as_yaml(load_recipe(base, [*settings, f"name={name}"])))
    process = dfpn("run", "--data", scenes, *files, "--json")
    outcome = json.loads(process.stdout)
    assert {one["recipe"]: one["version"] for one in outcome["candidates"]} == {
        "weak": 1,
        "strong": 2,
    }
    assert outcome["version"] == 2
    assert outcome["promoted"]
    assert outcome["failures"][0]["recipe"] == "wild"
    assert process.returncode == 2
    assert "wild failed. Training diverged" in process.stderr
