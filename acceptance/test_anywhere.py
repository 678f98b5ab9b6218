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


def test_a_mosaic_in_tiles_scores_as_its_images_do(trained):
    _, folder, dataset = trained
    val, columns, predictor = dataset.split("val")[:289], 17, dfpn_core.load(folder)
    pitch = np.array([640, 512])
    pixels = [decode(dataset.shards.read(r.image)) for r in val]
    mosaic, corners = Image.new("RGB", tuple(columns * pitch)), []
    for number, image in enumerate(pixels):
        corners.append(pitch * divmod(number, columns)[::-1])
        mosaic.paste(Image.fromarray(image), tuple(corners[-1]))
    (whole,) = predictor.predict(mosaic, min_score=0.001)
    cells = ((whole.boxes[:, :2] + whole.boxes[:, 2:]) // 2 // pitch).astype(int) @ (1, columns)
    parts = [whole[cells == number] for number in range(len(val))]
    # A box ends at its image's edge, as the labels do.
    tiled = [
        Detections(
            (p.boxes - np.tile(c, 2)).clip(0, np.tile(pitch, 2)), p.scores, p.labels, p.classes
        )
        for p, c in zip(parts, corners, strict=True)
    ]
    aps = [
        score(val, found, dataset.classes, "coco").metrics["AP"]
        for found in (predictor.predict(pixels, 0.001), tiled)
    ]
    print(f"\n{mosaic.size}: alone, tiled", aps)
    assert abs(aps[0] - aps[1]) < 0.01
