"""`label`, `audit`, `unpack` and `compare`, with a real model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import dfpn
from dfpn_core.data.dataset import Dataset
from tests.flights import view, write_flight

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("format_", ["coco", "yolo", "voc"])
def test_prelabels_ingest_to_the_models_boxes_and_only_train(
    call, model, scenes, tmp_path, format_
):
    photos = shutil.copytree(
        scenes / "val", tmp_path / "photos", ignore=shutil.ignore_patterns("*.xml")
    )
    still = np.array(Image.open(next(photos.glob("*.jpg"))))
    write_flight(
        photos / "clip.mp4",
        still,
        [view((99 + 9 * n, 99), 0, (192, 192)) for n in range(4)],
        (192, 192),
    )
    Image.fromarray(still[..., 1].astype(np.uint16) + 7000).save(photos / "thermal.tif")
    (photos / "cut.jpg").write_bytes(b"\xff\xd8")
    out = photos / "set"
    for _ in range(2):  # The second time, its own images are neither inputs nor in the way.
        said = call(
            "label", model.path, photos, "--out", out, "--format", format_, "--every=2", status=2
        )
        assert "Wrote 7 images" in said
        assert "cut.jpg: not a readable image" in said

    dataset, predictor = Dataset.open(dfpn.ingest(out).uri), dfpn.load(model.path)
    assert {r.name for r in dataset.split("train")} > {"clip-000002.jpg", "thermal.png"}
    assert len(dataset.split("train")) == 7
    for record in (r for r in dataset.records if "clip" not in r.name):
        (found,) = predictor.predict(
            next(photos.glob(f"{record.stem}.*g" if "scene" in record.name else "*.tif"))
        )
        assert np.allclose(record.labels.boxes, found.boxes, atol=0.2)
        assert [dataset.classes[n] for n in record.labels.classes] == found.names

    assert "cut.jpg" in call("label", model.path, photos / "cut.jpg", "--out", out, status=2)
    assert "part of it" in call("unpack", out, "--out", out / "again", status=2)
    assert dfpn.ingest(out).version == dataset.version
    corrected = max(
        (f for f in out.rglob("*.*") if f.suffix in (".txt", ".xml", ".json") and f.parent != out),
        key=str,
    )
    corrected.write_text(corrected.read_text() + " ")
    assert "in the way" in call(
        "label", model.path, photos, "--out", out, "--format", format_, status=2
    )


def test_picks_leave_out_the_models_own_images_and_copies(call, model, scenes, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    shutil.copy(scenes / "train/scene-train-0000.jpg", photos / "renamed.jpg")
    Image.open(scenes / "train/scene-train-0001.jpg").save(photos / "scene-train-0001.png")
    for number in range(3):
        shutil.copy(new := scenes / f"test/scene-test-000{number}.jpg", photos)
        Image.open(new).save(photos / f"again-{number}.jpg", quality=60)
    labelled = call("label", model.path, photos, "--out", tmp_path / "set", "--pick=5", "--json")
    picks = [file.stem[-1] for file in tmp_path.glob("set/images/default/*")]
    assert (labelled["known_images"], sorted(picks)) == (2, ["0", "1", "2"])


def test_an_audit_finds_a_box_that_was_dropped_from_train(call, model, scenes, tmp_path):
    data = call("unpack", scenes, "--out", tmp_path / "<i>", "--format=coco", "--json")["out"]
    content = json.loads((file := Path(data, "annotations/instances_train.json")).read_text())
    name = content["images"][0]["file_name"]
    dropped = [
        one["bbox"][:2]
        for one in content["annotations"]
        if one["image_id"] == content["images"][0]["id"]
    ]
    content["annotations"] = content["annotations"][len(dropped) :]
    file.write_text(json.dumps(content))
    audited = call("audit", "--data", data, "--model", model.path, "--split=train", "--json")
    first = next(one for one in audited["findings"] if one["kind"] == "missing")
    assert first["file"] == name
    assert np.abs(np.subtract(dropped, first["box"][:2])).max(axis=1).min() < 5
    assert json.loads(Path(audited["file"]).read_text()) == audited
    page = Path(audited["page"]).read_text()
    assert page.count("data:image/jpeg") == min(200, len(audited["findings"]))
    assert "&lt;i&gt;" in page
    assert "<i>" not in page


def test_compare_gives_the_difference_of_the_two_scores(call, model, scenes, tmp_path):
    data = "--data", scenes, "--split=test"
    ours = call("evaluate", *data, "--model", model.path, "--out", tmp_path / "out", "--json")
    results = json.loads((tmp_path / "out/coco.json").read_text())
    (theirs := tmp_path / "theirs.json").write_text(json.dumps(results[::2]))
    other = call("evaluate", *data, "--detections", theirs, "--json")
    compared = call("compare", *data, model.path, theirs, "--json")
    gains = {c: ours["classes"][c]["AP"] - other["classes"][c]["AP"] for c in ours["classes"]}
    assert {c: one["value"] for c, one in compared["classes"].items()} == pytest.approx(gains)
    gain = compared["gain"]
    assert gain["value"] == pytest.approx(np.mean([gains[c] for c in compared["counted"]]))
    assert gain["low"] < gain["value"] < gain["high"]
    assert list(compared["sources"].values()) == [gain]
    theirs.write_text(json.dumps([one for one in results if one["category_id"] == 1]))
    assert call("compare", *data, model.path, theirs, "--json")["gain"]["value"] == pytest.approx(
        0, abs=1e-3
    )
    assert "Neither is clearly better" in call("compare", *data, theirs, theirs)
    assert "save_json" in call("compare", *data, theirs, "best.pt", status=2)
