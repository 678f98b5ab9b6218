"""Each step's command, through the real entry point in this process."""

import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests import real_sets
from tests.support import sets
from tests.tiny import TINY


def test_ingest(call, scenes):
    data = call("ingest", scenes, "--json")
    objects = sum(file.read_text().count("<object>") for file in scenes.glob("val/*.xml"))
    assert data["splits"]["val"].items() >= {"images": 4, "objects": objects, "ignored": 0}.items()
    assert (data["classes"], data["skipped"]) == (["car", "person", "truck"], [])
    for name in data["version"], data["uri"]:
        assert call("ingest", name, "--json")["splits"] == data["splits"]
    merged = call("ingest", scenes, "--rename", "truck=car", "--ignore", "person")
    assert ": car\n" in merged
    assert "4 val and 24 test images may share a flight with train" in merged


def test_stats(call, scenes, tmp_path):
    stats = call("stats", scenes, "--split", "val", "--sheet", tmp_path / "sheet.jpg", "--json")
    assert (stats["images"], list(stats["si"])) == (4, ["car", "person", "truck"])
    assert stats["classes"]["person"]["sizes"]["8-16"] == stats["classes"]["person"]["objects"]
    assert Image.open(tmp_path / "sheet.jpg").width > 3 * 640
    assert "Objects an image" in call("stats", scenes)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["real-val", "dense-val"])
def test_evaluate_gives_the_official_tools_scores(call, real_data, tmp_path, case):
    shutil.unpack_archive(real_data / f"evaluation/{case}.zip", tmp_path / "results")
    only = {file.stem for file in tmp_path.rglob("*.txt")} if case == "dense-val" else None
    data = real_sets.visdrone(real_data, tmp_path / "data", ["val"], only)
    expected = json.loads((real_data / "evaluation/expected.json").read_text())[case]
    for protocol in "coco", "visdrone":
        options = "--detections", tmp_path / "results", "--protocol", protocol
        metrics = call("evaluate", "--data", data, *options, "--json")["metrics"]
        assert {name: metrics[name] for name in expected[protocol]} == pytest.approx(
            expected[protocol], abs=1e-6
        )


def test_saved_detections_use_the_sources_ids_and_score_the_same(call, dataset, model, tmp_path):
    records = dataset.split("val")
    content = {
        "images": [{"id": 70 + n, "file_name": record.name} for n, record in enumerate(records)],
        "categories": [{"id": 3 * n, "name": name} for n, name in enumerate(dataset.classes)],
        "annotations": [
            {"id": 100 * n + m + 1, "image_id": 70 + n, "category_id": 3 * int(label), "iscrowd": 0}
            | {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1)}
            for n, record in enumerate(records)
            for m, (label, (x1, y1, x2, y2)) in enumerate(
                zip(record.labels.classes, record.labels.boxes, strict=True)
            )
        ],
    }
    (data := tmp_path / "data/val").mkdir(parents=True)
    (data / "labels.json").write_text(json.dumps(content))
    for record in records:
        (data / record.name).write_bytes(dataset.shards.read(record.image))
    evaluate = "evaluate", "--data", data, "--protocol", "coco", "--json"
    ap = call(*evaluate, "--model", model.path, "--out", tmp_path / "out")["metrics"]["AP"]
    for results in "coco.json", "visdrone":
        assert call(*evaluate, "--detections", tmp_path / "out" / results)["metrics"][
            "AP"
        ] == pytest.approx(ap, abs=1e-3)
    truth = COCO(data / "labels.json")
    reference = COCOeval(truth, truth.loadRes(str(tmp_path / "out/coco.json")), "bbox")
    reference.evaluate()
    reference.accumulate()
    reference.summarize()
    assert reference.stats[0] == pytest.approx(ap, abs=1e-3)


def test_train_returns_a_finished_run_unless_fresh(call, scenes):
    arguments = "train", "--data", scenes, "--recipe", "dfpn-n", *sets(*TINY, "steps=2")
    first = call(*arguments, "--json")
    assert not first["reused"]
    assert first["steps"] == 2
    assert "AP" in first["metrics"]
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
        arguments = "evaluate", "--data", dataset.location, "--detections", results
        assert call(*arguments, "--split", "test", "--json")["metrics"]["AP"] == 1
        assert "check --split" in call(*arguments, status=2)


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("ingest nowhere", "Give a folder"),
        ("ingest SCENES --rename car", "OLD=NEW"),
        ("ingest SCENES --group (", "regular expression"),
        ("ingest SCENES --group ^x", "matches no image"),
        ("export MODEL --out model.pt", ".onnx"),
        ("pipeline submit --data ./here --host http://127.0.0.1:9", "s3://"),
        ("pipeline submit --data https://example.org/a.zip?key=1", "may hold a key"),
        ("pipeline schedule --data s3://a/b", "--cron"),
        ("run --recipe dfpn-x", "one of: dfpn-m, dfpn-m-search, dfpn-n"),
        ("run --minutes 0", "above 0"),
        ("run --data {{$.flights}}", "for a placeholder"),
        ("run --minutes 1 --set steps=5", "Give one of them"),
        ("train --data SCENES --workers 9999", "at most"),
        ("evaluate --data SCENES", "either --model or --detections"),
        ("evaluate --data SCENES --model nowhere", "not a model folder"),
        ("predict MODEL nowhere.jpg", "does not exist"),
        ("pipeline compile --out graph.txt", ".yaml"),
    ],
)
def test_a_mistake_exits_2_with_its_remedy(call, scenes, model, arguments, remedy):
    words = [{"SCENES": scenes, "MODEL": model.path}.get(w, w) for w in arguments.split()]
    assert remedy in call(*words, status=2)


@pytest.mark.parametrize(
    ("variables", "remedy"),
    [
        ({"RAY_ADDRESS": "http://127.0.0.1:9"}, "could not read this machine's storage"),
        ({"RAY_ADDRESS": "127.0.0.1:9", "DFPN_STORAGE": "s3://a"}, "Jobs API"),
        ({"DFPN_STORAGE": "gs://a"}, "must be a folder, s3://"),
        ({"DFPN_CACHE_GB": "lots"}, "must be a number"),
    ],
)
def test_a_mix_that_cannot_work_is_refused_before_any_work(call, monkeypatch, variables, remedy):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert remedy in call("run", status=2)


def test_help_and_prediction_import_nothing_that_they_do_not_need(model, scenes):
    code = (
        "import sys, dfpn.cli.main as cli; assert not {'torch', 'numpy'} & set(sys.modules);"
        "cli.app(standalone_mode=False);"
        "assert not {'ray', 'kfp', 'mlflow'} & set(sys.modules)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code, "predict", model.path, scenes / "val"]
    )
    assert output.count(b".jpg: ") == 4
