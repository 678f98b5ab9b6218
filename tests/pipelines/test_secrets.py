"""Keys in addresses reach only their server, and users' text steers nothing."""

import base64
import functools
import hashlib
import io
import re
import shutil
from http.server import BaseHTTPRequestHandler
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.torch

from dfpn_components.context import Context
from dfpn_components.report.charts import precision_recall_chart
from dfpn_components.training.starts import fetch_start
from dfpn_core.errors import UserError
from dfpn_core.recipes import load_recipe
from tests.harms import zero
from tests.servers import serving
from tests.support import dfpn, ingest, sets, write_image, write_voc
from tests.tiny import TINY

ESCAPE = "\x1b]0;title\x07\x9b2J"


@pytest.fixture
def server():
    """Serves its `files` under any query, and keeps the `requests` that got one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = server.files.get(self.path) or server.files[self.path.partition("?")[0]]
            tag = hashlib.sha256(content).hexdigest()
            self.send_response(304 if self.headers["If-None-Match"] == tag else 200)
            self.send_header("ETag", tag)
            self.end_headers()
            if self.headers["If-None-Match"] != tag:
                server.requests.append((self.path, self.headers["Authorization"]))
                self.wfile.write(content)

    with serving(Handler) as server:
        server.files, server.requests = {}, []
        yield server


def zipped(folder, tmp_path):
    with open(shutil.make_archive(tmp_path / "set", "zip", folder), "rb") as file:  # noqa: PTH123
        return file.read()


@functools.cache
def resnet():
    import timm

    return safetensors.torch.save(timm.create_model("resnet18").state_dict())


@pytest.mark.slow
def test_a_run_keeps_no_key(server, scenes, home, tmp_path):
    server.files = {"/set.zip": zipped(scenes, tmp_path), "/w.safetensors": resnet()}
    address = server.url.replace("//", "//me:hunter2@") + "/{}?X-Amz-Signature=hunter2"
    start = "model.backbone=resnet18", f"start={address.format('w.safetensors')}"
    (scratch := tmp_path / "tmp").mkdir()
    process = dfpn(
        *("run", "--data", address.format("set.zip"), "--recipe=dfpn-n", "--floor=1"),
        *sets(*TINY, "steps=1", *start),
        TMPDIR=scratch,
    )
    assert process.returncode == 0, process.stderr
    password = "Basic " + base64.b64encode(b"me:hunter2").decode()
    assert server.requests == [
        (f"{name}?X-Amz-Signature=hunter2", password) for name in server.files
    ]
    assert "hunter2" not in process.stdout + process.stderr
    assert not [f for f in home.rglob("*") if f.is_file() and b"hunter2" in f.read_bytes()]
    assert [one.name for one in scratch.iterdir() if "torchinductor" not in one.name] == []


def test_a_zip_is_kept_once_however_it_is_signed_and_again_if_it_is_damaged(
    server, scenes, home, tmp_path
):
    server.files = {"/get": zipped(scenes, tmp_path), "/get?id=2": zipped(scenes / "val", tmp_path)}
    (version,) = {ingest([f"{server.url}/get?sig={n}"]).version for n in range(3)}
    (copy,) = (file for file in home.glob("cache/downloads/*/*") if file.stat().st_size > 1000)
    zero(copy, np.random.default_rng(0))
    assert (ingest([f"{server.url}/get?sig=0"]).version, len(server.requests)) == (version, 2)
    assert ingest([f"{server.url}/get?id=2"]).version != version


def test_weights_must_have_the_checksum_that_their_address_states(server):
    import torch

    torch.save({"layer4.0.conv1.weight": torch.ones(9000)}, weights := io.BytesIO())
    sha256 = hashlib.sha256(content := weights.getvalue()).hexdigest()

    def fetch(name):
        server.files[f"/{name.partition('#')[0]}"] = content
        return fetch_start(Context(), load_recipe("dfpn-n", [f"start={server.url}/{name}"]))

    for name in f"w.pth#sha256={sha256}", f"w-{sha256[:12]}.pth", "w-20260101.pth":
        zero(fetch(name), np.random.default_rng(0))
        assert fetch(name).read_bytes() == content
    for name in f"w.pth#sha256={'a' * 64}", "w-0123abcd.pth":
        with pytest.raises(UserError, match="SHA-256"):
            fetch(name)


@pytest.mark.parametrize(
    "arguments",
    [
        ("ingest", "ftp://me:hunter2@localhost/a.zip"),
        ("ingest", "http://me:hunter2@127.0.0.1:9/a b.zip?key=hunter2"),
        ("ingest", "http://127.0.0.1:9/a.zip?name=UTF-8''a.zip&key=hunter2"),
        ("ingest", "ftp://me:a/hunter2@localhost/a.zip"),
        ("recipes", "dfpn-n", "--set", "start=https://me:hunter2@localhost/a.pth?key=hunter2"),
        ("pipeline", "submit", "--data=s3://a/b", "--set", "start=https://localhost/a?key=hunter2"),
    ],
)
def test_no_message_shows_a_key(call, arguments):
    assert "hunter2" not in call(*arguments, status=0 if arguments[0] == "recipes" else 2)


def test_control_characters_are_spelled_out(call, tmp_path):
    write_image(tmp_path / "source/a.jpg")
    write_image(tmp_path / f"source/{ESCAPE}.jpg")
    write_voc(tmp_path / "source/a.xml", [("car", 1, 1, 9, 9)])
    arguments = tmp_path / "source", f"--rename=car={ESCAPE}"
    said = call("ingest", *arguments) + call("stats", *arguments)
    said += call("ingest", *arguments, f"--ignore=a{ESCAPE}", status=2)
    assert r"\x1b]0;title\x07" in said
    assert not re.search("[\x07\x1b\x9b]", said)
    assert call("ingest", *arguments, "--json")["classes"] == [ESCAPE]
    curve = np.array([0.9]), np.array([1.0]), np.array([0.5])
    chart = ElementTree.fromstring(precision_recall_chart({ESCAPE: curve}, 0.3))
    assert r"\x1b]0;title" in "".join(chart.itertext())
