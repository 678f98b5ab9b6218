import io
import sys
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import ModuleType

import pytest
import torch

from dfpn_components.context import Context
from dfpn_components.training.starts import fetch_start
from dfpn_core.errors import UserError
from dfpn_core.models.folder import ModelFolder
from dfpn_core.models.starts.reading import read_start
from dfpn_core.recipes import load_recipe
from tests.servers import serving
from tests.support import dfpn, sets
from tests.tiny import TINY, finish, tiny_job


def checkpoint():
    buffer = io.BytesIO()
    torch.save({"layer4.0.conv1.weight": torch.ones(10_000)}, buffer)
    return buffer.getvalue()


WEIGHTS = checkpoint()
# Status, the stated length, and the body.
WHOLE = 200, len(WEIGHTS), WEIGHTS


@pytest.fixture
def server():
    """Gives its `answers` in turn, at `url`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, length, body = server.answers.pop(0)
            self.send_response(status)
            if length is not None:
                self.send_header("Content-Length", length)
            self.send_header("Location", "/moved")
            self.end_headers()
            self.wfile.write(body)

    with serving(Handler) as server:
        server.url += "/weights.pth"
        yield server


def fetch(start):
    return fetch_start(Context(), load_recipe("dfpn-n", [f"start={start}"]))


def test_a_download_happens_once_however_many_ask(server):
    server.answers = [(302, 0, b""), WHOLE, "unused"]
    with ThreadPoolExecutor(3) as pool:
        (file,) = set(pool.map(fetch, [server.url] * 4))
    assert (file.read_bytes(), server.answers) == (WEIGHTS, ["unused"])


@pytest.mark.parametrize(
    "answer",
    [
        (200, len(WEIGHTS), WEIGHTS[:5000]),
        (200, None, WEIGHTS[:5000]),
        (200, None, b"<html>Sign in to this network</html>"),
        (404, 0, b""),
    ],
    ids=["cut off", "cut off without a length", "a page", "missing"],
)
def test_a_failed_download_names_the_remedies_and_is_not_kept(server, answer, home):
    server.answers = [answer, WHOLE]
    with pytest.raises(UserError, match=r"Cannot get http.*start=PATH.*start=null"):
        fetch(server.url)
    assert not list(home.rglob("*.pth"))
    assert fetch(server.url).read_bytes() == WEIGHTS


def test_a_missing_file_or_a_plain_folder_is_no_start(tmp_path):
    for start in "weights/typo.pth", tmp_path:
        with pytest.raises(UserError, match="start=null"):
            fetch(start)


def test_an_ultralytics_model_is_named_for_what_it_is(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ultralytics", module := ModuleType("ultralytics"))
    module.Model = type("Model", (), {"__module__": "ultralytics"})
    torch.save({"model": module.Model()}, tmp_path / "best.pt")
    with pytest.raises(UserError, match="is an Ultralytics model"):
        read_start(tmp_path / "best.pt")


def test_a_hub_name_is_found_in_the_hubs_cache_without_a_request(tmp_path, monkeypatch):
    repository = tmp_path / "models--timm--resnet18.a1_in1k"
    file = repository / "snapshots/abc/model.safetensors"
    file.parent.mkdir(parents=True)
    (repository / "refs").mkdir()
    file.touch()
    (repository / "refs/main").write_text("abc")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert fetch("timm/resnet18.a1_in1k") == file
    with pytest.raises(UserError, match="start=null"):
        fetch("timm/resnet50.a1_in1k")


@pytest.mark.parametrize("network", ["size=n", "backbone=mobilenetv4_conv_small"])
def test_a_start_for_a_cpu_keeps_its_network(scenes, dataset, home, tmp_path, call, network):
    start = finish(tiny_job(dataset, tmp_path, f"model.{network}", "steps=1"))
    settings = sets(*TINY, "steps=1", "optimiser.rate=1.0e-9", f"start={start.path}")
    tuned = ModelFolder(Path(call("train", "--data", scenes, *settings, "--json")["model"]))
    before, after = (read_start(one.path).weights for one in (start, tuned))
    assert tuned.card.recipe.model == start.card.recipe.model
    kernels = [key for key, tensor in before.items() if tensor.ndim == 4]
    torch.testing.assert_close([after[key] for key in kernels], [before[key] for key in kernels])


@pytest.mark.slow
def test_a_run_trains_nothing_when_a_later_recipes_start_is_missing(scenes, home, tmp_path):
    recipes = "--recipe", "dfpn-n", "--recipe", "dmffpn-r18"
    offline = {"HF_HUB_OFFLINE": 1, "HF_HUB_CACHE": tmp_path / "hub"}
    process = dfpn("run", "--data", scenes, *recipes, *sets("steps=1"), **offline)
    assert process.returncode == 2
    assert "start=null" in process.stderr
    assert not (home / "runs").exists()
