"""Registering, promoting and serving, against a real MLflow server."""

import base64
import io
import json
import os
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient
from mlflow.utils.validation import _validate_metric_name
from PIL import Image

import dfpn_core
from components.evaluate import evaluate
from components.ingest import ingest
from components.models import find_model
from components.preflight import preflight
from components.promote import promote
from components.register import register
from components.registry import champions
from components.registry.champions import Champions
from components.registry.names import key_part
from components.registry.tracking import Registry
from components.report.step import report
from components.results import Trained, Training
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.errors import UserError
from dfpn_core.evaluation.gate import GateSettings
from dfpn_core.inference.export import export_onnx
from dfpn_core.models.folder import ModelFolder
from tests.servers import BIN, Server, answers, free_port, mlflow_server
from tests.support import assert_same_boxes, finish, tiny_job

SCRIPT = "<script>alert(1)</script>"
slow = pytest.mark.slow


def test_any_class_name_gives_a_valid_key_of_its_own():
    names = ["car (parked)", "car [parked]", "car _parked_", "a,b@c", "../x", "车", "x" * 300]
    keys = {f"coco/class/{key_part(name)}/AP" for name in names}
    assert len(keys) == len(names)
    for key in keys:
        _validate_metric_name(key)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with mlflow_server(f"sqlite:///{folder}/db", folder / "artifacts") as url:
        yield url, folder / "artifacts"


@pytest.fixture(scope="module")
def trained(scenes, tmp_path_factory):
    """The data, and models that are untrained, weak and strong."""
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DFPN_HOME", str(folder))
        data = ingest([str(scenes)], IngestOptions(rename={"truck": SCRIPT, "car": "a,b@c $x$"}))
    models = {}
    for name, steps in ("untrained", 2), ("weak", 80), ("strong", 170):
        job = tiny_job(
            Dataset.open(data.uri),
            folder / name,
            f"steps={steps}",
            "batch=8",
            "precision=fp32",
            "level_supervision.onset_epoch=15",
        )
        card = finish(job).card
        models[name] = Trained(
            model=job.model_folder,
            recipe=name,
            steps=steps,
            reused=False,
            protocol="aerial",
            metrics=card.metrics,
        )
    return data, models


@pytest.fixture
def fleet(server, trained, monkeypatch):
    """A new registered model's plan, and a function that registers one of the trained under it."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server[0])
    data, models = trained
    plan = preflight(
        data, f"fleet-{uuid.uuid4().hex[:6]}", ["dfpn-n"], Training(), GateSettings(floor=0.005)
    )
    return plan, lambda name: register(plan, evaluate(plan, models[name]))


@pytest.fixture
def unproved(monkeypatch):
    """For tests about the ledger: each proof starts a process that takes seconds."""
    monkeypatch.setattr(champions, "require_expected_boxes", lambda *_: None)


def alias(name):
    return int(MlflowClient().get_registered_model(name).aliases["champion"])


def history(name):
    return [(entry.version, entry.action) for entry in Champions(Registry(), name).history()]


@slow
def test_a_registrys_life(fleet, call, unproved, tmp_path):
    plan, enter = fleet
    untrained, weak, strong = map(enter, ["untrained", "weak", "strong"])
    assert enter("weak").version == 2
    assert (verdict := promote(plan, [untrained])).champion is None
    assert "below the floor" in verdict.reason
    assert promote(plan, [untrained, weak]).champion == 2
    assert promote(plan, [weak]).verdict == "champion"
    verdict = promote(plan, [weak, strong])
    assert (verdict.promoted, verdict.rival, verdict.held_out[2].images) == (True, 2, 24)
    assert promote(plan, [weak]).verdict == "rejected"
    tags = MlflowClient().get_model_version(plan.name, "3").tags
    assert (tags["verdict"], tags["reason"]) == ("promoted", verdict.reason)

    run = MlflowClient().get_run(strong.mlflow_run).data
    assert (run.params["batch"], run.params["data_version"]) == ("8", plan.data.version)
    assert run.metrics["coco/AP"] == strong.scores["coco"].metrics["AP"]
    assert len(MlflowClient().get_metric_history(strong.mlflow_run, "loss")) == 170

    page = report(plan, [weak, strong], verdict).report.read_bytes().decode()
    assert page.index(verdict.reason) < page.index("<table")
    assert ("<script" in page, "&lt;script&gt;alert(1)" in page, 'src="http' in page) == (
        False,
        True,
        False,
    )
    assert any(
        one.path.endswith(".html") for one in MlflowClient().list_artifacts(strong.mlflow_run)
    )

    name = "--name", plan.name
    assert call("models", "rollback", *name, "--json")["champion"] == alias(plan.name) == 2
    assert "no earlier champion" in call("models", "rollback", *name, status=2)
    held = promote(plan, [strong])
    assert (held.verdict, held.promoted, held.champion) == ("held", False, 2)
    call("models", "release", *name)
    assert promote(plan, [strong]).promoted
    call("models", "promote", 1, "--reason", "A customer asked.", *name)
    (listed,) = call("models", "list", *name, "--json")
    assert (listed["champion"], listed["held"], listed["history"][-1]["reason"]) == (
        1,
        True,
        "A customer asked.",
    )
    assert [entry["version"] for entry in listed["history"]] == [2, 3, 2, 2, 3, 1]
    assert "rolled back" in call("models", "list")

    call("models", "pull", f"models:/{plan.name}/3", "--out", tmp_path / "pulled")
    for file in (tmp_path / "pulled").iterdir():
        assert file.read_bytes() == (strong.model / file.name).read_bytes()
    with pytest.raises(UserError, match="another --name"):
        preflight(
            plan.data.model_copy(update={"classes": ("boat",)}),
            plan.name,
            ["dfpn-n"],
            Training(),
            plan.gate,
        )
    for uri in f"models:/{plan.name}/9", f"models:/{plan.name}@staging", "models:/other@champion":
        with pytest.raises(UserError, match=r"its models: .*fleet"):
            find_model(uri)


@slow
def test_an_alias_that_was_moved_in_mlflow_is_recorded_and_holds(fleet, unproved):
    plan, enter = fleet
    weak, strong = enter("weak"), enter("strong")
    promote(plan, [weak]), promote(plan, [strong])
    MlflowClient().set_registered_model_alias(plan.name, "champion", "1")
    assert (promote(plan, [strong]).verdict, alias(plan.name)) == ("held", 1)
    assert history(plan.name) == [(1, "promoted"), (2, "promoted"), (1, "forced")]


@slow
def test_other_storage_does_not_begin_a_second_ledger(fleet, unproved, tmp_path, monkeypatch):
    plan, enter = fleet
    promote(plan, [enter("weak")])
    monkeypatch.setenv("DFPN_STORAGE", str(tmp_path / "laptop"))
    with pytest.raises(UserError, match="Set DFPN_STORAGE"):
        history(plan.name)


@slow
def test_a_format_1_champion_opens_and_can_be_returned_to(fleet, trained, tmp_path):
    plan, enter = fleet
    client = MlflowClient()
    folder = shutil.copytree(str(trained[1]["weak"].model), tmp_path / "model")
    card = json.loads((folder / "model.json").read_text())
    del (
        card["min_score"],
        card["class_ids"],
        card["recipe"]["search"],
        card["framing"]["least_scale"],
        card["framing"]["large_object_px"],
    )
    (folder / "model.json").write_text(json.dumps(card | {"format": 1}))
    run = client.create_run(Registry().experiment(plan.name)).info
    client.log_artifacts(run.run_id, str(folder), "model")
    client.create_registered_model(plan.name)
    tags = {"model_format": "1", "verdict": "There was no champion."}
    client.create_model_version(plan.name, f"{run.artifact_uri}/model", run.run_id, tags=tags)
    client.set_registered_model_alias(plan.name, "champion", "1")

    assert promote(plan, [enter("strong")]).promoted
    assert Champions(Registry(), plan.name).roll_back("Back.").version == alias(plan.name) == 1


@slow
def test_damage_fails_the_run_and_is_never_taken_for_no_champion(fleet, server, home, monkeypatch):
    plan, enter = fleet
    weak, strong = enter("weak"), enter("strong")
    weights = {
        one.version: next(server[1].glob(f"*/{one.mlflow_run}/**/model.safetensors"))
        for one in (weak, strong)
    }
    promote(plan, [weak])
    shutil.copy(str(enter("untrained").model / "model.safetensors"), weights[2])
    with pytest.raises(UserError, match="cannot become champion: in a new process it finds"):
        promote(plan, [strong])

    for damage, message in (
        (lambda: weights[1].write_text("cut"), "damaged"),
        (weights[1].unlink, "Cannot fetch"),
    ):
        shutil.rmtree(home / "cache/models")
        damage()
        with pytest.raises(UserError, match=message):
            promote(plan, [strong])
    assert alias(plan.name) == 1
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(UserError, match="Cannot use MLflow"):
        promote(plan, [strong])


PROMOTER = """
import os, sys, time, pathlib
from components import promote
from components.registry import champions, tracking
from components.results import Candidate, Plan

plan, candidate, fault, meeting = sys.argv[1:]
champions.require_expected_boxes = lambda *_: None
write, move = champions.put_if_absent, tracking.Registry.move_alias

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
champions.put_if_absent = die if fault == "before the entry" else write
tracking.Registry.move_alias = {
    "before the alias": die, "after the alias": lambda *a: die(move(*a))
}.get(fault, move)
plan, candidate = Plan.model_validate_json(plan), Candidate.model_validate_json(candidate)
print(promote.promote(plan, [candidate]).verdict)
"""


def promoter(plan, candidate, fault, meeting=""):
    command = [
        sys.executable,
        "-c",
        PROMOTER,
        plan.model_dump_json(),
        candidate.model_dump_json(),
        fault,
        meeting,
    ]
    return subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )


@slow
@pytest.mark.parametrize(
    ("last", "verdicts"), [("weak", ["rejected", "promoted"]), ("strong", ["promoted"] * 2)]
)
def test_two_promoters_that_both_saw_no_champion_leave_the_better(
    fleet, s3, tmp_path, monkeypatch, last, verdicts
):
    monkeypatch.setenv("DFPN_STORAGE", s3)
    plan, enter = fleet
    (meeting := tmp_path / "meeting").mkdir()
    racers = [
        (enter(name), "race, last" if name == last else "race") for name in ("weak", "strong")
    ]
    with ThreadPoolExecutor(2) as pool:
        ended = list(pool.map(lambda racer: promoter(plan, *racer, meeting), racers))
    assert [process.stdout.strip() for process in ended] == verdicts, [one.stderr for one in ended]
    assert alias(plan.name) == history(plan.name)[-1][0] == 2


@slow
@pytest.mark.parametrize("fault", ["before the entry", "before the alias", "after the alias"])
def test_a_kill_in_mid_promotion_blocks_nothing(fleet, unproved, fault):
    plan, enter = fleet
    weak, strong = enter("weak"), enter("strong")
    promote(plan, [weak])
    assert promoter(plan, strong, fault).returncode == -9
    assert promote(plan, [strong]).champion == alias(plan.name) == 2
    assert history(plan.name) == [(1, "promoted"), (2, "promoted")]


@slow
def test_folder_onnx_and_a_served_model_give_the_same_boxes(fleet, scenes, unproved, tmp_path):
    plan, enter = fleet
    promote(plan, [strong := enter("strong")])
    ground = Image.new("RGB", (1360, 1360), "grey")
    for number, file in enumerate(sorted(scenes.glob("test/*.jpg"))):
        ground.paste(Image.open(file), (number % 5 * 300, number // 5 * 280))
    turned, images = Image.Exif(), []
    turned[0x0112] = 6
    for picture, exif in (
        (ground.crop((0, 0, 1360, 765)), Image.Exif()),
        (ground.crop((0, 0, 1360, 765)), turned),
    ):
        picture.save(encoded := io.BytesIO(), "JPEG", exif=exif)
        images.append(encoded.getvalue())
    folder = Path(str(strong.model))
    expected = [dfpn_core.load(folder).predict(image)[0] for image in images]
    assert expected[1].boxes[:, 3].max() > 765 >= expected[1].boxes[:, 2].max()
    export_onnx(ModelFolder(folder), tmp_path / "model.onnx", nms=True)
    for model in folder, tmp_path / "model.onnx":
        assert_same_boxes(expected, dfpn_core.load(model).predict(images))

    url = f"http://127.0.0.1:{(port := free_port())}"
    serve = (
        BIN / "mlflow",
        "models",
        "serve",
        "-m",
        f"models:/{plan.name}@champion",
        "-p",
        port,
        "--env-manager",
        "local",
    )

    def post(*images, **params):
        rows = [
            {"image": base64.b64encode(i).decode() if isinstance(i, bytes) else i} for i in images
        ]
        body = json.dumps({"dataframe_records": rows, "params": params}).encode()
        request = urllib.request.Request(
            f"{url}/invocations", body, {"Content-Type": "application/json"}
        )
        return [
            row["detections"] for row in json.load(urllib.request.urlopen(request))["predictions"]
        ]

    with Server(serve, lambda: answers(f"{url}/ping"), {"PATH": f"{BIN}:{os.environ['PATH']}"}):
        assert_same_boxes(expected, post(*images))
        assert_same_boxes(expected, [post(image, tile=False)[0] for image in images])
        assert post(images[0], min_score=1.0) == [[]]
        path = scenes / "val/scene-val-0000.jpg"
        for bad in images[0][:999], bytes(path), str(path), path.as_uri():
            with pytest.raises(urllib.error.HTTPError, match="400") as refusal:
                post(images[0], bad)
            assert (
                not isinstance(bad, bytes)
                or b"row 1 is not a readable image" in refusal.value.read()
            )


@slow
def test_ui_serves_the_local_registry_on_loopback():
    Registry().experiment("fleet")
    url = f"http://127.0.0.1:{(port := free_port())}"
    with Server([BIN / "dfpn", "ui", "--port", port], lambda: answers(f"{url}/health")):
        assert MlflowClient(url).get_experiment_by_name("fleet")
        listening = {
            one.laddr.ip
            for one in psutil.net_connections()
            if one.laddr.port == port and one.status == "LISTEN"
        }
    assert listening == {"127.0.0.1"}
