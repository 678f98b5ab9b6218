"""`import dfpn`."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from jupyter_client.manager import run_kernel
from PIL import Image

import dfpn
from dfpn_core.inference.export import Exported
from tests.homes import barely_from
from tests.infra.documents import ROOT
from tests.support import assert_same_boxes


def test_results_are_typed_and_feed_the_next_call(scenes, model, capsys):
    data = dfpn.ingest(scenes, reading=dfpn.IngestOptions(ignore=["person"]), progress=False)
    assert (isinstance(data, dfpn.Ingested), data.classes) == (True, ("car", "truck"))
    assert capsys.readouterr() == ("", "")
    changes = {"steps": np.int64(1), "optimiser.rate": 1e-9, "batch": 2, "start": model.path}
    trained = dfpn.train(data, "dfpn-n", overrides=changes)
    assert (isinstance(trained, dfpn.Trained), trained.steps) == (True, 1)
    assert "train dfpn-n 1/1" in capsys.readouterr().err
    assert dfpn.evaluate([data], trained).metrics == pytest.approx(trained.metrics)
    (found,) = dfpn.load(trained).predict(scenes / "val/scene-val-0000.jpg", min_score=0.05)
    assert isinstance(found, dfpn.Prediction)
    assert set(found.names) <= {"car", "truck"} != set()
    assert [one.names for one in found] == [[name] for name in found.names]
    assert found[:1].draw().size == found.draw().size
    with pytest.raises(dfpn.UserError, match="from 0 to 1"):
        dfpn.load(Path(trained.model)).predict(found.image, min_score=25)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: dfpn.run([]), "at least one source"),
        (lambda data: dfpn.run(data, workers=0), "workers: .* greater than 0"),
        (lambda data: dfpn.run(data, floor=2), "floor: "),
        (lambda data: dfpn.run(data, pipeline="absent.py"), "defines `pipeline"),
        (lambda data: dfpn.run(data, pipeline=lambda builder: None), "must return"),
        (lambda data: dfpn.train(data, overrides={"bach": 2}), "no such setting"),
        (lambda data: dfpn.ingest(data, reading={"renam": {}}), "reading.renam: "),
        (lambda data: dfpn.evaluate(data, "a", split="valid"), "one of: train, val, test"),
        (lambda data: dfpn.evaluate(data, object()), "a model's address"),
        (lambda data: dfpn.train(data, ["dfpn-n"]), "one recipe"),
        (lambda data: dfpn.train(data, minutes="5"), "must be a number"),
        (lambda data: dfpn.load(data), "not a model folder"),
        (lambda data: dfpn.load("gs://a/b"), "not an address"),
    ],
)
def test_a_mistake_raises_a_user_error(scenes, call, message):
    with pytest.raises(dfpn.UserError, match=message):
        call(scenes)


def test_a_path_may_be_any_object_that_stands_for_one(exported, scenes):
    assert dfpn.load(Exported(file=exported[1], nms=True)).classes == ("car", "person", "truck")
    (entry,) = (one for one in os.scandir(scenes.parent) if one.name == scenes.name)
    assert dfpn.ingest(entry).splits["train"].images == 24


@pytest.mark.skipif(sys.platform != "linux", reason="torch has GNU's OpenMP on Linux")
def test_torchs_threads_spin_only_briefly():
    program = sys.executable, "-c", "import dfpn, torch"
    shown = {"OMP_DISPLAY_ENV": "verbose"}
    said = subprocess.run(program, env=shown, capture_output=True, text=True).stderr
    assert "GOMP_SPINCOUNT = '1000'" in said


def test_every_name_that_is_offered_has_a_docstring():
    assert [name for name in dfpn.__all__ if not getattr(dfpn, name).__doc__] == []


@pytest.mark.slow
def test_a_notebook_shows_one_bar_for_each_task(scenes, model):
    shown = []
    cell = f"import dfpn; dfpn.train({str(scenes)!r}, 'dfpn-n', overrides={barely_from(model)})"
    with run_kernel() as kernel:
        reply = kernel.execute_interactive(f"{cell};", output_hook=shown.append, timeout=120)
    assert reply["content"]["status"] == "ok"
    outputs = [
        one for one in shown if "display_data" in one["msg_type"] or "text" in one["content"]
    ]
    assert len({one["content"]["transient"]["display_id"] for one in outputs}) == 1
    page = outputs[-1]["content"]["data"]["text/html"]
    assert page.count("<progress") == 2
    assert '<progress value="1" max="1"></progress> train dfpn-n' in page


LIGHT = """
import importlib.abc, json, re, sys, tomllib
from importlib import metadata

def needed(requirements):
    names = (re.match(r"[\\w.-]+", one)[0] for one in requirements or () if "extra ==" not in one)
    for name in names:
        try:
            yield metadata.distribution(name).name
            yield from needed(metadata.requires(name))
        except metadata.PackageNotFoundError:  # It is for another platform.
            pass

light = set(needed(tomllib.load(open(sys.argv[1], "rb"))["project"]["dependencies"]))
absent = {module for module, of in metadata.packages_distributions().items() if not light & set(of)}

class Absent(importlib.abc.MetaPathFinder):
    def find_spec(self, name, *_):
        if name in absent - {"dfpn", "dfpn_core"}:
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent())
sys.modules["dfpn_components"] = None
import dfpn
(found,) = dfpn.load(sys.argv[2]).predict(sys.argv[3])
found.draw()
print(json.dumps(found.to_json()))
for call in lambda: dfpn.load("."), lambda: dfpn.load("models:/a/1"), lambda: dfpn.train("."):
    try:
        call()
    except dfpn.UserError as error:
        print(error)
"""


@pytest.mark.slow
def test_the_light_installs_libraries_give_the_same_boxes_in_tiles(exported, scenes, tmp_path):
    folder, file = exported
    photo = Image.new("RGB", (2400, 1800), "grey")
    for number, scene in enumerate(sorted(scenes.glob("test/*.jpg"))):
        photo.paste(Image.open(scene), (number % 6 * 400, number // 6 * 450))
    photo.save(tmp_path / "photo.jpg")
    command = sys.executable, "-c", LIGHT, ROOT / "light/pyproject.toml", file, "photo.jpg"
    found, *refusals = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert_same_boxes(dfpn.load(folder).predict(tmp_path / "photo.jpg"), [json.loads(found)])
    assert ["light install" in refusal for refusal in refusals] == [True] * 3


def test_the_light_install_follows_the_whole():
    whole, light = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "light")
    )
    assert light["version"] == whole["version"]
    extras = light["optional-dependencies"].values()
    assert {*light["dependencies"]}.union(*extras) < {*whole["dependencies"]}
