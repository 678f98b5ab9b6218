"""`dfpn predict`."""

import json
import shutil

import cv2
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageDraw

import dfpn_core
from dfpn_core.inference.video import read_video
from dfpn_core.location import Location
from tests.support import write_voc
from tests.tiny import finish, ingested, tiny_job


def write_video(file, frames):
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"MJPG"), 5, frames[0].size)
    for frame in frames:
        writer.write(np.asarray(frame)[..., ::-1].copy())
    writer.release()
    return file


def test_every_good_image_is_drawn_and_none_replaced(call, scenes, model, tmp_path):
    photo, photos = scenes / "val/scene-val-0000.jpg", tmp_path / "photos"
    for flight in "a", "b":
        (photos / flight).mkdir(parents=True)
        shutil.copy(photo, photos / flight / "1.jpg")
    (photos / "a/0.jpg").write_text("not a photo")
    (photos / "b/2.mp4").write_text("not a video")
    arguments = "predict", model.path, photos, "--out", photos / "a", "--min-score", 0.05
    bad, a, b, bad_video = results = call(*arguments, "--json", status=2)
    assert "not a readable image" in bad["error"]
    assert "not a readable video" in bad_video["error"]
    assert a["detections"][0].keys() == {"box", "score", "label"}
    assert a["picture"] != b["picture"]
    assert Image.open(a["picture"]).size == (320, 256)
    assert (photos / "a/1.jpg").read_bytes() == photo.read_bytes()
    assert (
        call(*arguments, "--json", status=2)
        == results
        == json.loads((photos / "a/detections.json").read_text())
    )


def test_every_format_holds_the_same_detections(call, scenes, model, tmp_path):
    formats = [f"--format={name}" for name in ("coco", "visdrone", "parquet")]
    results = call(
        "predict",
        model.path,
        scenes / "val",
        "--out",
        tmp_path,
        *formats,
        "--no-pictures",
        "--json",
    )
    assert (
        pq.read_table(tmp_path / "detections.parquet", columns=["file", "detections"]).to_pylist()
        == results
    )
    ids = {"car": 1, "person": 2, "truck": 3}
    expected = [
        (*d["box"], d["score"], ids[d["label"]]) for result in results for d in result["detections"]
    ]
    coco = [
        (*r["bbox"], r["score"], r["category_id"])
        for r in json.loads((tmp_path / "coco.json").read_text())
    ]
    rows = np.concatenate(
        [
            np.loadtxt(file, delimiter=",", ndmin=2)[:, :6]
            for file in sorted(tmp_path.glob("visdrone/*"))
        ]
    )
    for table in np.array(coco), rows:
        table[:, 2:4] += table[:, :2]
        np.testing.assert_allclose(table, expected, atol=0.01)
    assert not list(tmp_path.glob("*.jpg"))


def test_from_and_to_s3(call, minio, s3, scenes, model):
    source, folder = minio.upload(scenes / "val"), minio.upload(model.path)
    remote = call("predict", folder, source, "--out", s3, "--json")
    local = call("predict", model.path, scenes / "val", "--json")
    assert [one["detections"] for one in remote] == [one["detections"] for one in local]
    assert json.loads((Location(s3) / "detections.json").read_bytes()) == remote
    assert len(minio.keys(s3)) == 6
    assert "There is no model" in call("predict", f"{s3}/nothing", source, status=2)


def test_a_video_gets_results_by_frame_and_an_annotated_copy(call, scenes, model, tmp_path):
    video = write_video(
        tmp_path / "flight.avi", [Image.open(file) for file in sorted(scenes.glob("test/*.jpg"))]
    )
    results = call("predict", model.path, video, "--out", tmp_path / "out", "--json")
    assert [result["frame"] for result in results] == list(range(24))
    assert all(result["detections"] for result in results)
    copy = read_video(tmp_path / "out/flight.detections.mp4")
    assert [frame.seconds for frame in copy] == pytest.approx(np.arange(24) / 5)

    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    *frames, last = call("predict", model.path, video, "--json", status=2)
    assert len(frames) > 5
    assert "ends after" in last["error"]


def test_a_photo_is_seen_as_a_viewer_shows_it(call, scenes, model, tmp_path):
    upright, exif = Image.open(scenes / "val/scene-val-0000.jpg"), Image.Exif()
    exif[0x0112] = 6
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    upright.save(tmp_path / "upright.png")
    turned, expected = call(
        "predict", model.path, tmp_path / "turned.png", tmp_path / "upright.png", "--json"
    )
    assert turned["detections"] == expected["detections"] != []


@pytest.mark.slow
def test_red_stays_red_by_every_way_in(call, model, tmp_path):
    rng = np.random.default_rng(0)
    for number in range(10):
        picture, objects = Image.new("RGB", (96, 96), "grey"), []
        for colour, left in zip(rng.permutation(["red", "blue"]), (8, 56), strict=True):
            box = left, (top := int(rng.integers(70))), left + 24, top + 24
            ImageDraw.Draw(picture).rectangle(box, str(colour))
            objects.append((colour, *box))
        picture.save(
            file := write_voc(tmp_path / f"data/{number}.xml", objects).with_suffix(".png")
        )
    dataset, _ = ingested(tmp_path / "data", tmp_path / "store")
    model = finish(tiny_job(dataset, tmp_path / "run", "steps=40", start=model.path))

    forms = file, file.read_bytes(), np.asarray(picture), picture
    found = [one.to_json() for one in dfpn_core.load(model.path).predict(forms, min_score=0.05)]
    video = write_video(tmp_path / "a.avi", [picture])
    found.append(call("predict", model.path, video, "--min-score", 0.05, "--json")[0]["detections"])
    for detections in found:
        best = [
            next(d["label"] for d in detections if (d["box"][0] > 40) == right)
            for right in (False, True)
        ]
        assert best == [colour for colour, *_ in objects]
