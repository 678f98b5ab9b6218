"""The shipped cluster retrains, from no workers, in real pods of our image. Needs root."""

import json
import re
import shutil
import time
import uuid
from contextlib import suppress

import psutil
import pytest

from acceptance.image import build_image
from acceptance.pods.installation import installed
from acceptance.pods.kuberay import HEADS, WORKERS
from acceptance.pods.node import node
from dfpn.graph.components import DEFAULT_IMAGE
from dfpn_components.pod import SETTINGS
from tests.pipelines.rehearsal import Rehearsal
from tests.servers import wait_until
from tests.support import dfpn_json
from tests.tiny import TINY

pytestmark = pytest.mark.skipif(not shutil.which("buildah"), reason="needs buildah")


@pytest.fixture(scope="module")
def site(real_data):
    with node(build_image()) as kubernetes, installed(kubernetes, real_data) as site:
        yield site


@pytest.fixture
def start(site, tmp_path):
    """Starts a run of the compiled graph."""
    dfpn_json("pipeline", "compile", "--out", graph := tmp_path / "graph.yaml")

    def start(**arguments):
        print("\nThe run's log is in", folder := tmp_path / f"run-{uuid.uuid4().hex[:8]}")
        settings = {"node": str(site.kubernetes.folder)}
        arguments = {"recipes": ["dfpn-n"]} | arguments
        return Rehearsal(graph, arguments, settings, folder, "acceptance.pods.kubeflow")

    return start


@pytest.fixture
def tiny(site, scenes):
    """A run's arguments, for a model and a seed of its own."""
    seed = uuid.uuid4().int % 10**6
    overrides = [*(one for one in TINY if "steps" not in one), "batch=8", f"seed={seed}"]
    return {"sources": [site.minio.upload(scenes)], "name": f"m{seed}", "overrides": overrides}


def training_log(site):
    pods = site.kubernetes.pods("step=train")
    return "".join(site.kubernetes.log(pod["metadata"]["name"]) for pod in pods)


def starts(log):
    return [tuple(map(int, one)) for one in re.findall(r"from step (\d+) with (\d+)", log)]


def wait_for(run, condition, seconds=600):
    wait_until(lambda: run.has_ended or condition() or time.sleep(1), seconds)
    assert not run.has_ended, run.log[-6000:]


def command_in_pod(site, script, labels, variables, **container):
    """With those of the steps' settings that are named."""
    references = {"ConfigMap": "configMapKeyRef", "Secret": "secretKeyRef"}
    env = [
        {
            "name": one.variable,
            "valueFrom": {
                references[one.kind]: {"name": one.source, "key": one.key, "optional": True}
            },
        }
        for one in SETTINGS
        if variables is all or one.variable in variables
    ]
    main = {"image": DEFAULT_IMAGE, "command": ["sh", "-ec", script], "env": env}
    return site.kubernetes.run(main | container, labels)


def doctor(site):
    _, log = command_in_pod(site, "dfpn doctor --json 2> /tmp/log", {"dfpn/step": "true"}, all)
    return {one["check"]: one for one in json.loads(log)["checks"]}


def no_workers(site):
    wait_until(lambda: not site.kubernetes.pods(WORKERS) or time.sleep(1), 600)


def test_from_no_workers_to_a_champion_and_back(site, start, real_data):
    assert site.kubernetes.pods(WORKERS) == []
    arguments = {"sources": [site.minio.upload(real_data / "hit-uav")], "overrides": ["steps=600"]}
    began = time.monotonic()
    start(**arguments).finish()
    told = site.webhook.calls[-1]
    print(f"After {time.monotonic() - began:.0f} s:", told["text"])
    assert (told["status"], told["verdict"], told["champion"]) == ("succeeded", "promoted", 1)

    # As a user whom the image does not know.
    script = f"""
        dfpn models pull models:/dfpn@champion --out model > /tmp/log 2>&1
        DFPN_STORAGE=/tmp/own dfpn evaluate --model model --data {arguments["sources"][0]} \\
            --protocol coco --json 2> /tmp/log
    """
    variables = [one.variable for one in SETTINGS if re.search("AWS|MLFLOW", one.variable)]
    succeeded, log = command_in_pod(
        site, script, {"dfpn/client": "true"}, variables, securityContext={"runAsUser": 1000660000}
    )
    assert succeeded, log
    print("A client pod scores it at", ap := json.loads(log)["metrics"]["AP"])
    assert ap > 0.2

    no_workers(site)
    began = time.monotonic()
    assert "Submitted the job" not in start(**arguments).finish().log
    print(f"The next run took {time.monotonic() - began:.0f} s.")
    assert (site.webhook.calls[-1]["unchanged"], site.kubernetes.pods(WORKERS)) == (True, [])


def test_doctor_tries_a_worker(site):
    no_workers(site)
    checks = doctor(site)
    assert all(one["ok"] for one in checks.values()), checks
    assert "up to 2 cores and 0 GPUs." in checks["ray"]["detail"]
    assert site.kubernetes.pods(WORKERS)


def test_a_worker_that_starts_late_is_taken_on(site, start, tiny):
    no_workers(site)
    site.kuberay.second_workers_node = {"late": "arrived"}
    run = start(**tiny, workers=2, minutes=2.0)
    wait_for(run, lambda: starts(training_log(site)))
    site.kubernetes.kubectl("label", "nodes", "--all", "late=arrived")
    log = run.finish().log
    print(starts(log))
    assert [workers for _, workers in starts(log)] == [1, 2]
    assert starts(log)[1][0] > 0
    assert "didn't match Pod's node affinity/selector" in log
    assert site.webhook.calls[-1]["verdict"] == "promoted"


@pytest.mark.parametrize("victim", [WORKERS, "step=train", HEADS])
def test_a_run_survives_a_deleted_pod(site, start, tiny, victim):
    tiny["overrides"].append("steps=500")
    run = start(**tiny, workers=2)

    def is_under_way():
        saved = any("/checkpoints/" in key for key in site.minio.keys("s3://dfpn/pipeline/runs"))
        return saved and any(workers == 2 for _, workers in starts(training_log(site)))

    wait_for(run, is_under_way)
    site.kubernetes.request("DELETE", f"pods/{site.kubernetes.pods(victim)[0]['metadata']['name']}")
    log = run.finish().log
    print(starts(log))
    assert site.webhook.calls[-1]["verdict"] == "promoted"
    if victim == "step=train":
        assert "Attaching to the running job" in log
    else:
        assert len(starts(log)) > 1
        assert starts(log)[-1][0] > 0


def test_a_missing_secret_fails_the_run_and_the_webhook_names_it(site, start, tiny):
    secret = site.kubernetes.request("GET", "secrets/dfpn-ray")
    site.kubernetes.request("DELETE", "secrets/dfpn-ray")
    try:
        start(**tiny).finish(succeeds=False)
    finally:
        again = {"metadata": {"name": "dfpn-ray"}, "data": secret["data"]}
        site.kubernetes.request("POST", "secrets", json=again)
    assert "auth_token in the Secret dfpn-ray" in site.webhook.calls[-1]["failure"]


def test_a_deadline_ends_a_pod_that_cannot_pull_its_image(site):
    container = {"image": "localhost/mistyped:1"}
    assert not site.kubernetes.run(container, {}, activeDeadlineSeconds=15)[0]


def test_a_dead_autoscaler_is_named(site, tiny):
    no_workers(site)
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "kuberay-autoscaler" in process.cmdline():
                process.kill()
    script = f"DFPN_WAIT_MINUTES=1 dfpn train --recipe dfpn-n --data {tiny['sources'][0]}"
    _, log = command_in_pod(site, script, {"dfpn/step": "true"}, all)
    assert re.search("got no resources in 1 minutes. Ray's autoscaler has stopped", log), log
    assert "autoscaler has stopped" in doctor(site)["ray"]["detail"]

    site.kubernetes.kubectl(*re.findall("`kubectl (delete .*?)`", log)[-1].split())
    wait_until(lambda: site.kubernetes.ready(HEADS), 300)
    assert doctor(site)["gpus"]["ok"]
