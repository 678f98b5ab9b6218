"""A registered model, where neither this project nor a network is."""

import json
import subprocess
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dfpn_core
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.images import decode
from dfpn_core.detections import Detections
from dfpn_core.evaluation.protocols import score
from dfpn_core.location import Location
from tests.support import dfpn_json

PROGRAM = """
import importlib.util, json, sys, mlflow, pandas
assert not any(map(importlib.util.find_spec, ["dfpn_core", "dfpn", "ray", "kfp"]))
model = mlflow.pyfunc.load_model(sys.argv[1])
assert len(model.predict(model.input_example)) == 1
images = pandas.DataFrame({"image": [open(sys.argv[2], "rb").read()]})
print(json.dumps(model.predict(images)["detections"][0]))
"""


@pytest.fixture(scope="module")
def runs(real_data, tmp_path_factory, isolated):
    """Each detector, registered under its recipe's name after a short run on hit-uav."""
    home = tmp_path_factory.mktemp("home")
    options = "run", "--data", real_data / "hit-uav", "--minutes", 5
    outcomes = {
        name: dfpn_json(
            *options,
            "--recipe",
            name,
            "--name",
            name,
            DFPN_HOME=home,
            prefix=isolated * (name == "dfpn-n"),
        )
        for name in ("dfpn-n", "dmffpn-r18")
    }
    return f"sqlite:///{home}/mlflow/mlflow.db", outcomes


@pytest.fixture(params=["dfpn-n", "dmffpn-r18"])
def trained(request, runs, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", runs[0])
    outcome = runs[1][request.param]
    return (
        f"models:/{request.param}@champion",
        outcome["candidates"][0]["model"],
        Dataset.open(Location(outcome["data"]["uri"])),
    )


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Shared, since the second model's requirements only add to the first's."""
    subprocess.check_call(
        [sys.executable, "-m", "venv", folder := tmp_path_factory.mktemp("environment")]
    )
    return folder / "bin/python"


def test_it_loads_with_only_its_logged_requirements(trained, environment, isolated, tmp_path):
    uri, folder, dataset = trained
    requirements = mlflow.pyfunc.get_model_dependencies(uri)
    subprocess.check_call(
        [
            environment,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-compile",
            "--requirement",
            requirements,
        ]
    )
    fullest = max(dataset.split("val"), key=lambda record: len(record.labels.boxes))
    (photo := tmp_path / "photo.jpg").write_bytes(dataset.shards.read(fullest.image))
    found = subprocess.check_output(
        [*isolated, environment, "-I", "-c", PROGRAM, uri, photo], cwd=tmp_path
    )
    assert json.loads(found) == dfpn_core.load(folder).predict(photo)[0].to_json() != []


def test_pytorch_onnx_and_mlflow_score_alike(trained, tmp_path):
    uri, folder, dataset = trained
    dfpn_json("export", folder, "--out", tmp_path / "model.onnx")
    evaluate = "evaluate", "--data", dataset.location, "--protocol", "coco", "--model"
    aps = [
        dfpn_json(*evaluate, model)["metrics"]["AP"] for model in (folder, tmp_path / "model.onnx")
    ]

    val = dataset.split("val")
    images = pd.DataFrame({"image": [dataset.shards.read(record.image) for record in val]})
    found = [
        Detections(
            np.reshape([one["box"] for one in image], (-1, 4)),
            np.array([one["score"] for one in image]),
            np.array([dataset.classes.index(one["label"]) for one in image], int),
            dataset.classes,
        )
        for image in mlflow.pyfunc.load_model(uri).predict(images, {"min_score": 0.001})[
            "detections"
        ]
    ]
    aps.append(score(val, found, dataset.classes, "coco").metrics["AP"])
    print(f"\n{uri}: PyTorch, ONNX, MLflow", aps)
    assert np.ptp(aps) < 0.002


def test_a_mosaic_scores_in_tiles_as_it_does_whole(trained):
    """Not as its images do alone: there an object is cut by an edge, and here by a neighbour."""
    _, folder, dataset = trained
    val, predictor, pitch = dataset.split("val"), dfpn_core.load(folder), np.array([640, 512])
    corners = [pitch * divmod(number, 5)[::-1] for number in range(25)]
    found = {False: [], True: []}
    for first in range(0, len(val), len(corners)):
        mosaic, placed = Image.new("RGB", tuple(5 * pitch)), corners[: len(val) - first]
        for record, corner in zip(val[first:], placed, strict=False):
            mosaic.paste(Image.fromarray(decode(dataset.read(record))), tuple(corner))
        for tile, images in found.items():
            (whole,) = predictor.predict(mosaic, min_score=0.001, tile=tile)
            centres = (whole.boxes[:, :2] + whole.boxes[:, 2:]) / 2
            for corner in placed:
                own = whole[(centres // pitch * pitch == corner).all(axis=1)]
                boxes = (own.boxes - np.tile(corner, 2)).clip(0, np.tile(pitch, 2))
                images.append(Detections(boxes, own.scores, own.labels, own.classes))
    aps = [score(val, images, dataset.classes, "coco").metrics["AP"] for images in found.values()]
    print("\nwhole, tiled", aps)
    assert abs(aps[0] - aps[1]) < 0.01
