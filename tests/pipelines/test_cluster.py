"""Two Ray nodes in their own namespaces, with MinIO between them. See acceptance/ for faults."""

import json
from pathlib import Path

import pytest

import dfpn_core
from dfpn_core.data.scenes import write_scenes
from tests.pipelines.rehearsal import Rehearsal
from tests.servers import mlflow_server, postgres, wait_until
from tests.support import Command, dfpn, dfpn_json, sets, write_image, write_voc
from tests.tiny import TINY, TINY_DMFFPN

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [
        ("dfpn-n", (*TINY, "batch=16")),
        pytest.param("dmffpn-r18", TINY_DMFFPN, marks=pytest.mark.acceptance),
    ],
)
def test_both_detectors_train_on_two_nodes(cluster, scenes, recipe, settings):
    environment = cluster.environment() | {"DFPN_CHECKPOINT_SECONDS": 0}
    arguments = "--data", cluster.minio.upload(scenes), "--recipe", recipe, "--workers", 2
    with Command("train", *arguments, *sets(*settings, "steps=24"), **environment) as command:
        command.wait_for(
            lambda: any(
                "/checkpoints/" in key for key in cluster.minio.keys(environment["DFPN_STORAGE"])
            )
        )
        assert [
            len(node.processes("RayTrainWorker")) for node in (cluster.head, cluster.worker)
        ] == [1, 1]
        trained = command.result()
    assert len(cluster.minio.keys(trained["model"])) == 4
    assert trained["metrics"]["AP"] is not None


@pytest.mark.acceptance
def test_a_cluster_that_may_grow_trains_with_the_workers_that_it_has(cluster, scenes):
    train = "train", "--data", scenes, "--recipe", "dfpn-n", "--workers", 3, *sets(*TINY)
    process = dfpn(*train, **cluster.environment())
    assert process.returncode == 0, process.stderr
    assert "room for 2 of the 3 workers" in process.stderr


def test_doctor_passes_a_sound_cluster_and_names_each_remedy(cluster):
    findings = dfpn_json("doctor", **cluster.environment())
    assert findings["ok"]
    assert "up to 2 cores and 0 GPUs" in findings["checks"][2]["detail"]
    assert findings["checks"][3]["detail"].startswith("A worker has started")

    faults = {
        "RAY_AUTH_TOKEN": "wrong",
        "AWS_SECRET_ACCESS_KEY": "wrong",
        "MLFLOW_TRACKING_URI": "http://127.0.0.1:9",
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": 0,
    }
    process = dfpn(
        "doctor", "--host", "http://127.0.0.1:9", "--json", **cluster.environment() | faults
    )
    failed = {
        one["check"]: one["detail"] for one in json.loads(process.stdout)["checks"] if not one["ok"]
    }
    remedies = {
        "storage": "AWS_SECRET_ACCESS_KEY",
        "mlflow": "MLFLOW_TRACKING_URI",
        "ray": "RAY_AUTH_TOKEN",
        "gpus": "RAY_AUTH_TOKEN",
        "kubeflow": "--host",
    }
    assert (process.returncode, failed.keys()) == (2, remedies.keys())
    assert all(remedy in failed[check] for check, remedy in remedies.items())


@pytest.mark.acceptance
def test_a_large_ingest_and_a_large_prediction_are_spread_over_the_nodes(cluster, model, tmp_path):
    for number in range(1000):
        write_image(tmp_path / f"many/{number:04}.jpg")
        write_voc(tmp_path / f"many/{number:04}.xml")
    (tmp_path / "many/0500.jpg").write_text("not a photo")
    source, environment = cluster.minio.upload(tmp_path / "many"), cluster.environment()
    ingested = dfpn_json("ingest", source, **environment)
    assert ingested["version"] == dfpn_json("ingest", tmp_path / "many")["version"]
    assert len(cluster.minio.keys(f"{environment['DFPN_STORAGE']}/datasets/shards")) == 2

    remote, local = (
        json.loads(
            dfpn("predict", model.path, inputs, "--min-score", 0.02, "--json", **where).stdout
        )
        for inputs, where in ((source, environment), (tmp_path / "many", {}))
    )
    assert [Path(one["file"]).name for one in remote if "error" in one] == ["0500.jpg"]
    assert [Path(one["file"]).name for one in remote] == [Path(one["file"]).name for one in local]
    assert [len(one["detections"]) for one in remote] == pytest.approx(
        [len(one["detections"]) for one in local], abs=1
    )
    assert {"ingest", "predict"} <= {name.split("-")[1] for name in cluster.jobs()}


@pytest.fixture
def tracking(cluster):
    with (
        postgres() as database,
        mlflow_server(database, "s3://dfpn/mlflow", cluster.minio.environment) as url,
    ):
        yield url


@pytest.mark.acceptance
def test_a_rehearsal_of_three_nights(cluster, tracking, webhook, tmp_path):
    graph, source = tmp_path / "graph.yaml", f"s3://dfpn/{tmp_path.name}"
    dfpn_json("pipeline", "compile", "--out", graph)
    settings = cluster.environment() | {
        "MLFLOW_TRACKING_URI": tracking,
        "DFPN_WEBHOOK_URL": webhook.url,
    }
    arguments = {
        "sources": [source],
        "recipes": ["dfpn-n"],
        "overrides": [*TINY, "steps=80", "batch=8"],
    }

    def night(number):
        return Rehearsal(graph, arguments, settings, tmp_path / f"night-{number}")

    write_scenes(tmp_path / "scenes", {"train": 24, "val": 4, "test": 24})
    cluster.minio.upload(tmp_path / "scenes", source)
    first = night(1).finish()
    assert (webhook.calls[-1]["verdict"], webhook.calls[-1]["champion"]) == ("promoted", 1)
    assert next(first.folder.glob("**/report/page")).read_text().startswith("<!doctype html>")

    jobs = cluster.jobs().keys()
    night(2).finish()
    assert (webhook.calls[-1]["unchanged"], cluster.jobs().keys()) == (True, jobs)

    write_scenes(tmp_path / "scenes", {"train": 32})
    cluster.minio.upload(tmp_path / "scenes", source)
    arguments["overrides"].append("steps=300")  # Long enough to outlast the wait for a retry.
    third = night(3)
    wait_until(lambda: "from step 0" in third.log, 300)
    third.step("train").kill()
    third.finish()
    assert "Attaching to the running job" in third.log
    assert [
        name.endswith("-1") for name in cluster.jobs().keys() - jobs if "detect" not in name
    ] == [True]
    call = webhook.calls[-1]
    assert call["version"] == 2
    assert call["status"] == "succeeded"
    assert "% interval" in call["reason"]

    client = {"MLFLOW_TRACKING_URI": tracking}
    dfpn_json("models", "pull", "models:/dfpn@champion", "--out", tmp_path / "pulled", **client)
    assert (
        len(
            dfpn_core.load(tmp_path / "pulled").predict(tmp_path / "scenes/val/scene-val-0000.jpg")[
                0
            ]
        )
        > 3
    )
    told = first.log + third.log + json.dumps(cluster.jobs())
    assert not [
        name
        for name in ("AWS_SECRET_ACCESS_KEY", "RAY_AUTH_TOKEN", "DFPN_WEBHOOK_URL")
        if settings[name] in told
    ]
