import base64
import io
import json
import os
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient
from PIL import Image

import dfpn_core
from dfpn_core.inference.export import Exported, export_onnx
from dfpn_core.models.folder import ModelFolder
from tests.servers import BIN, Server, answers, free_port
from tests.support import assert_same_boxes, registry

pytestmark = pytest.mark.slow


def test_folder_onnx_and_a_served_model_give_the_same_boxes(fleet, scenes, unproved, tmp_path):
    steps, enter = fleet
    steps.promote(strong := enter("strong"))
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
    export_onnx(ModelFolder(folder), Exported(file=tmp_path / "model.onnx", nms=True))
    for model in folder, tmp_path / "model.onnx":
        assert_same_boxes(expected, dfpn_core.load(model).predict(images))

    url = f"http://127.0.0.1:{(port := free_port())}"
    serve = (
        BIN / "mlflow",
        "models",
        "serve",
        "-m",
        f"models:/{steps.name}@champion",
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


def test_ui_serves_the_local_registry_on_loopback():
    registry().experiment("fleet")
    url = f"http://127.0.0.1:{(port := free_port())}"
    with Server([BIN / "dfpn", "ui", "--port", port], lambda: answers(f"{url}/health")):
        assert MlflowClient(url).get_experiment_by_name("fleet")
        listening = {
            one.laddr.ip
            for one in psutil.net_connections()
            if one.laddr.port == port and one.status == "LISTEN"
        }
    assert listening == {"127.0.0.1"}
