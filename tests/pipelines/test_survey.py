"""Maps and videos, with a real model."""

import json

import numpy as np
import pytest
from PIL import Image

import dfpn
from tests.flights import photo, view, write_flight, write_geotiff

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def still(scenes):
    return np.array(Image.open(scenes / "val/scene-val-0000.jpg"))


def test_orthomosaics_and_photos_come_out_as_one_map(call, model, still, tmp_path):
    (inputs := tmp_path / "inputs").mkdir()
    write_geotiff(inputs / "map.tif", still)
    for name, gps in ("a.jpg", (0, 0)), ("b.jpg", (1.5, -2)):
        (inputs / name).write_bytes(photo(gps, 40, pixels=still))
    said = call("predict", model.path, inputs, "--out", tmp_path / "out", "--format=geojson")
    features = json.loads((tmp_path / "out/detections.geojson").read_text())["features"]
    survey = dfpn.locate(model.path, inputs)
    assert features == json.loads(json.dumps([one.as_feature() for one in survey.objects]))
    assert f"{survey.counts['car']} car" in said.partition("On the map")[2]
    found = dfpn.load(model.path).predict([still, inputs / "a.jpg"])
    kinds = [("map", 1)] * len(found[0]) + [("ground", 2)] * len(found[1])
    assert [(one.position, one.photos) for one in survey.objects] == kinds != []
    assert set(dfpn.locate(model.path, inputs, classes="car").counts) == {"car"}

    mask = np.broadcast_to(np.arange(still.shape[1]) < 150, still.shape[:2])
    half = write_geotiff(tmp_path / "half.tif", still, mask=mask)
    assert dfpn.label(model.path, half, tmp_path / "set").objects == len(
        dfpn.locate(model.path, half).objects
    )
    assert not survey.notes
    assert "same ground" in dfpn.locate(model.path, [half, inputs]).notes[0]

    (inputs / "clip.mp4").touch()
    assert "dfpn track" in call(
        "predict", model.path, inputs, "--out", tmp_path, "--format=geojson", status=2
    )


def test_a_mosaic_that_is_cut_short_loses_only_itself(call, model, still, tmp_path, monkeypatch):
    monkeypatch.setattr("dfpn_core.geo.orthomosaic.WHOLE_PIXELS", 0)
    files = [
        write_geotiff(tmp_path / name, still, driver="COG", blocksize=64)
        for name in ("a.tif", "b.tif")
    ]
    files[0].write_bytes(files[0].read_bytes()[:-20_000])
    cut, whole = call("predict", model.path, *files, "--json", status=2)
    assert "cut short" in cut["error"]
    assert whole["detections"]


def test_a_video_counts_what_its_still_has_also_from_saved_detections(call, model, still, tmp_path):
    size = still.shape[1::-1]
    views = [view(np.divide(size, 2) + 12 * np.sin(n / 5), n / 8, size) for n in range(24)]
    video = write_flight(tmp_path / "clip.mp4", still, views, size)
    (found,) = dfpn.load(model.path).predict(still)
    tracked = call("track", model.path, video, "--every=2", "--line=5,5,99,99", "--json")
    assert (tracked["frames"], tracked["lines"][0]["crossings"]) == (12, 0)
    assert sum(tracked["counts"].values()) == pytest.approx(len(found), rel=0.25)

    call(
        "predict", model.path, video, "--out", tmp_path / "out", "--format=parquet", "--no-pictures"
    )
    saved = "--detections", tmp_path / "out/detections.parquet"
    again = call("track", video, *saved, "--json")
    assert sum(again["counts"].values()) == pytest.approx(len(found), rel=0.25)
    assert "Distinct objects in 24 frames" in call("track", *saved, "--line=5,5,99,99")
    assert "Give a model and a video" in call("track", video, status=2)
