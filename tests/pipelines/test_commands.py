"""Each step's command, through the real entry point in this process."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml
from PIL import Image

from pipelines.cli.main import main
from tests.support import TINY, sets


@pytest.fixture
def call(monkeypatch, capsys):
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["dfpn", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_:
            main()
        output = capsys.readouterr()
        assert (exit_.value.code or 0) == status, output.err
        return json.loads(output.out) if "--json" in arguments else output.out + output.err

    return call


def test_ingest(call, scenes):
    data = call("ingest", scenes, "--json")
    objects = sum(file.read_text().count("<object>") for file in scenes.glob("val/*.xml"))
    assert data["splits"]["val"] == {"images": 4, "objects": objects, "ignored": 0}
    assert (data["classes"], data["skipped"]) == (["car", "person", "truck"], [])
    assert (
        call("ingest", data["version"], "--json") == call("ingest", data["uri"], "--json") == data
    )


def test_train_returns_a_finished_run_unless_fresh(call, scenes):
    arguments = "train", "--data", scenes, "--recipe", "dfpn-n", *sets(*TINY, "steps=2")
    first = call(*arguments, "--json")
    assert (first["reused"], first["steps"], "AP" in first["metrics"]) == (False, 2, True)
    assert "finished before" in call(*arguments)
    assert not call(*arguments, "--fresh", "--json")["reused"]


def test_evaluate_repeats_trainings_own_score(call, scenes, model):
    scores = call("evaluate", "--data", scenes, "--model", model.path, "--json")
    assert (scores["protocol"], scores["images"]) == ("aerial", 4)
    assert scores["metrics"] == pytest.approx(model.card.metrics)
    assert f"{100 * scores['classes']['car']['AP50']:.1f}" in call(
        "evaluate", "--data", scenes, "--model", model.path
    )


def test_evaluate_reads_result_files(call, dataset, tmp_path):
    coco = []
    for record in dataset.split("test"):
        objects = zip(record.labels.boxes.tolist(), record.labels.classes.tolist(), strict=True)
        rows = [([x1, y1, x2 - x1, y2 - y1], label + 1) for (x1, y1, x2, y2), label in objects]
        coco += [
            {"image_id": record.stem, "bbox": b, "category_id": c, "score": 1} for b, c in rows
        ]
        lines = [",".join(map(str, [*box, 0.9, category, -1, -1])) for box, category in rows]
        (tmp_path / f"{record.stem}.txt").write_text("\n".join(lines))
    (tmp_path / "results.json").write_text(json.dumps(coco))
    for results in tmp_path, tmp_path / "results.json":
        arguments = "evaluate", "--data", dataset.path, "--detections", results
        assert call(*arguments, "--split", "test", "--json")["metrics"]["AP"] == 1
        assert "check --split" in call(*arguments, status=2)


def test_predict_draws_every_good_image_and_replaces_none(call, scenes, model, tmp_path):
    photo, photos = scenes / "val/scene-val-0000.jpg", tmp_path / "photos"
    for flight in "a", "b":
        (photos / flight).mkdir(parents=True)
        shutil.copy(photo, photos / flight / "1.jpg")
    (photos / "a/0.jpg").write_text("not a photo")
    arguments = "predict", model.path, photos, "--out", photos / "a", "--min-score", 0.05
    bad, a, b = call(*arguments, "--json", status=2)
    assert "not a readable image" in bad["error"]
    assert a["detections"][0].keys() == {"box", "score", "label"}
    assert a["picture"] != b["picture"]
    assert Image.open(a["picture"]).size == (320, 256)
    assert (photos / "a/1.jpg").read_bytes() == photo.read_bytes()
    assert call(*arguments, "--json", status=2) == [bad, a, b]


def test_the_compiled_graph_installs_and_caches_nothing(call, tmp_path):
    call("pipeline", "compile", "--out", tmp_path / "graph.yaml", "--image", "fleet:1")
    text = (tmp_path / "graph.yaml").read_text()
    executors = yaml.safe_load(text)["deploymentSpec"]["executors"]
    steps = {"ingest", "preflight", "train", "evaluate", "register", "promote", "report"}
    assert {name.removeprefix("exec-") for name in executors} == steps
    assert {executor["container"]["image"] for executor in executors.values()} == {"fleet:1"}
    assert "pip install" not in text
    assert "enableCache" not in text


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("ingest nowhere", "Give a folder"),
        ("run --recipe dfpn-x", "one of: dfpn-m, dfpn-n"),
        ("run --minutes 0", "above 0"),
        ("run --minutes 1 --set steps=5", "Give one of them"),
        ("train --data SCENES --workers 9999", "at most"),
        ("evaluate --data SCENES", "either --model or --detections"),
        ("evaluate --data SCENES --model nowhere", "not a whole model folder"),
        ("predict MODEL nowhere.jpg", "does not exist"),
        ("pipeline compile --out graph.txt", ".yaml"),
    ],
)
def test_a_mistake_exits_2_with_its_remedy(call, scenes, model, arguments, remedy):
    words = [{"SCENES": scenes, "MODEL": model.path}.get(w, w) for w in arguments.split()]
    assert remedy in call(*words, status=2)


def test_help_and_the_core_import_nothing_that_they_do_not_need():
    code = (
        "import sys, pipelines.cli.main; assert not {'torch', 'numpy'} & set(sys.modules);"
        "import components.models, components.predict;"
        "assert not {'ray', 'kfp', 'mlflow'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
