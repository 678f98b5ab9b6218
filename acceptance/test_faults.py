"""`kill -9` of a worker, a node and a driver, and the limits on a job."""

import re
import time

import pytest

from dfpn_core.location import Location
from dfpn_core.training.checkpoint import Checkpoints
from tests.servers import wait_until
from tests.support import Command, dfpn, dfpn_json, processes_of, sets
from tests.tiny import TINY

INTERVAL_S = 3


def starts(command):
    return [
        (int(step), int(workers))
        for step, workers in re.findall(r"from step (\d+) with (\d+)", command.said)
    ]


def checkpointed(cluster, environment):
    keys = cluster.minio.keys(environment["DFPN_STORAGE"])
    return [int(key[-21:-12]) for key in keys if "/checkpoints/" in key]


def steps_an_interval(steps):
    """From two checkpoints in a row."""
    return steps[-1] - steps[-2]


def training(scenes, steps, workers=2):
    return (
        "train",
        "--data",
        scenes,
        "--recipe",
        "dfpn-n",
        "--workers",
        workers,
        *sets(*TINY, f"steps={steps}", "batch=2", "batch_growth=2"),
    )


def last_step_logged(cluster):
    job = max(cluster.jobs().values(), key=lambda job: job["start_time"])
    return int(re.findall(r'"done":(\d+)', cluster.logs(job["submission_id"]))[-1])


# First, since Ray keeps a killed job's claim on the machines for three minutes.
def test_jobs_that_do_not_fit_together_take_turns_and_waiting_has_a_limit(cluster, scenes):
    environment = cluster.environment() | {"DFPN_WAIT_MINUTES": 0.7}
    with Command(*training(scenes, 500), **environment) as first:
        first.wait_for(lambda: starts(first))
        assert dfpn_json(*training(scenes, 5), **environment)["steps"] == 5
        assert first.result()["steps"] == 500
    process = dfpn(*training(scenes, 6), **environment | {"DFPN_WAIT_MINUTES": 0.01})
    assert process.returncode == 2
    assert "got no resources" in process.stderr
    assert live_jobs(cluster) == []


@pytest.mark.parametrize("victim", ["worker", "node"])
def test_training_survives_the_loss_of_a(victim, cluster, scenes):
    environment = cluster.environment() | {"DFPN_CHECKPOINT_SECONDS": INTERVAL_S}
    with Command(*training(scenes, 300), **environment) as command:
        command.wait_for(lambda: len(checkpointed(cluster, environment)) >= 2)
        time.sleep(0.8 * INTERVAL_S)
        saved = checkpointed(cluster, environment)
        reached = last_step_logged(cluster)
        killed = time.monotonic()
        (
            cluster.worker if victim == "node" else cluster.worker.processes("RayTrainWorker")[0]
        ).kill()
        command.wait_for(lambda: len(starts(command)) > 1)
        print(f"\n{time.monotonic() - killed:.0f} s: {saved=} {reached=} {starts(command)}")
        trained = command.result()
    (_, before), (resumed, after), *_ = starts(command)
    assert (before, after, trained["steps"]) == (2, 1 if victim == "node" else 2, 300)
    assert resumed >= max(saved[-1], reached - 2 * steps_an_interval(saved))
    if victim == "node":
        cluster.worker.start()


def test_a_search_on_the_cluster_survives_the_loss_of_its_driver(cluster, scenes):
    environment = cluster.environment() | {"DFPN_CHECKPOINT_SECONDS": 1}
    search = sets(*TINY, "steps=160", "search={onset_shares: [0.2], weights: [2, 3, 4]}")
    with Command("tune", "--data", scenes, "--recipe", "dfpn-n", *search, **environment) as command:
        command.wait_for(
            lambda: (
                sum(
                    "/trial-" in k and "/checkpoints/" in k
                    for k in cluster.minio.keys(environment["DFPN_STORAGE"])
                )
                > 2
            )
        )
        saved = checkpointed(cluster, environment)
        for driver in cluster.head.processes("dfpn_components.job"):
            driver.kill()
        tuned = command.result()
    print(f"\n{saved=} {starts(command)}")
    after = [
        step
        for step, _ in starts(command)[
            -len(re.findall("from step", command.said.partition("next goes on")[2])) :
        ]
    ]
    assert max(after) >= max(saved)
    assert [trial["state"] for trial in tuned["trials"]] == ["finished"] * 3
    assert tuned["steps_trained"] == 160 + 3 * 128


def test_a_local_search_resumes_after_kill_9_and_gives_the_same_models(scenes, home, tmp_path):
    arguments = (
        "tune",
        "--data",
        scenes,
        "--recipe",
        "dfpn-n",
        *sets(*TINY, "steps=150", "search={onset_shares: [0.2], weights: [2, 3]}"),
    )
    with Command(*arguments, DFPN_CHECKPOINT_SECONDS=1) as command:
        command.wait_for(lambda: len(list(home.glob("runs/*/trial-*/checkpoints/0*"))) > 1)
        command.process.kill()
    wait_until(lambda: not processes_of(home))
    (folder,) = home.glob("runs/*/trial-*/checkpoints")
    saved = Checkpoints(Location.of(folder)).steps()
    with Command(*arguments) as command:
        resumed = command.result()
    assert starts(command) == [(saved[-1], 1), (30, 1)]
    whole = dfpn_json(*arguments, DFPN_HOME=tmp_path / "whole")
    for one, other in zip(resumed["trials"], whole["trials"], strict=True):
        assert (
            len(
                {
                    (Location(run["model"]) / "model.safetensors").read_bytes()
                    for run in (one, other)
                }
            )
            == 1
        )


def live_jobs(cluster):
    return [name for name, job in cluster.jobs().items() if job["status"] in ("PENDING", "RUNNING")]


def test_a_job_that_nobody_watches_checkpoints_and_stops_and_so_does_one_that_is_signalled(
    cluster, scenes
):
    environment = cluster.environment() | {
        "DFPN_UNWATCHED_MINUTES": 0.2,
        "DFPN_CHECKPOINT_SECONDS": 9999,
    }
    with Command(*training(scenes, 10**5, workers=1), **environment) as command:
        command.wait_for(lambda: starts(command))
        command.process.kill()
    wait_until(lambda: not live_jobs(cluster))
    (saved,) = checkpointed(cluster, environment)
    with Command(*training(scenes, 10**5, workers=1), **environment) as command:
        command.wait_for(lambda: starts(command))
    assert (starts(command), live_jobs(cluster)) == ([(saved, 1)], [])
    assert max(checkpointed(cluster, environment)) > saved
    wait_until(
        lambda: (
            not cluster.head.processes("RayTrainWorker")
            + cluster.worker.processes("RayTrainWorker")
        )
    )


def test_a_job_without_progress_is_replaced(cluster, scenes):
    environment = cluster.environment() | {"DFPN_STALL_MINUTES": 0.25, "DFPN_CHECKPOINT_SECONDS": 1}
    with Command(*training(scenes, 150, workers=1), **environment) as command:
        command.wait_for(lambda: checkpointed(cluster, environment))
        (worker,) = cluster.head.processes("RayTrainWorker") + cluster.worker.processes(
            "RayTrainWorker"
        )
        worker.suspend()
        command.wait_for(lambda: "no progress" in command.said)
        assert command.result()["steps"] == 150
