"""Small builders that tests share."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from PIL import Image

from dfpn_components.cluster.job_files import JobFiles
from dfpn_components.cluster.nodes import ClusterNodes
from dfpn_components.context import Context
from dfpn_components.request import Request
from dfpn_components.steps import ingest as ingest_step
from dfpn_core.data.batches import Batch
from dfpn_core.data.formats import read_source
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.data.listing import list_folder
from dfpn_core.data.records import Labels, Record, StoredImage
from dfpn_core.detections import Detections
from tests.servers import wait_until

DFPN = str(Path(sys.executable).with_name("dfpn"))


def labels(boxes=(), classes=None, difficult=None, crowd=None, ignored=(), undeclared=()):
    count = len(boxes)
    return Labels(
        np.array(boxes, float).reshape(-1, 4),
        np.array([0] * count if classes is None else classes, np.int64),
        np.array([False] * count if difficult is None else difficult, bool),
        np.array([False] * count if crowd is None else crowd, bool),
        np.array(ignored, float).reshape(-1, 4),
        np.array(undeclared, np.int64),
    )


def record(
    boxes=(),
    classes=None,
    size=(640, 512),
    row_group=0,
    name="image.jpg",
    group="group",
    source="",
    **flags,
):
    image = StoredImage(name, *size, "shard", row_group, 0)
    return Record(name, "train", group, image, labels(boxes, classes, **flags), source=source)


def detections(boxes, scores, classes=None, names=("car",)):
    return Detections(
        np.array(boxes, float).reshape(-1, 4),
        np.array(scores, float),
        np.array([0] * len(scores) if classes is None else classes, np.int64),
        names,
    )


def batch(images, boxes=(), classes=None, owners=None, ignored=(), undeclared=(False,)):
    """A batch with one row of padding in each list. Ignored regions are in the first image."""
    count = max(owners or [0]) + 1 if images is None else len(images)
    zeros, nothing = [0] * len(boxes), [[0, 0, 0, 0]]
    return Batch(
        images,
        torch.tensor([*boxes, *nothing], dtype=torch.float32),
        torch.tensor([*(classes or zeros), -1]),
        torch.tensor([*(owners or zeros), 0]),
        torch.tensor([*ignored, *nothing], dtype=torch.float32),
        torch.zeros(len(ignored) + 1, dtype=torch.int64),
        torch.tensor([undeclared] * count),
        torch.arange(count),
    )


def write_image(file, size=(64, 48), **options):
    """Noise that follows from the file's path, so that no two images are equal."""
    file.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list("/".join(file.parts[-3:]).encode()))
    Image.fromarray(rng.integers(256, size=(*size[::-1], 3), dtype=np.uint8)).save(file, **options)
    return file


def write_voc(file, objects=(("car", 1, 2, 30, 20),), extra=""):
    items = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for name, x1, y1, x2, y2 in objects
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"<annotation>{extra}{items}</annotation>", "utf-8")
    return file


def ingest(sources, reading=None):
    """Into the home, with its notes on standard error."""
    request = Request(sources=sources, reading=reading or IngestOptions())
    return ingest_step.ingest(Context(), request)


def cluster_nodes():
    """As a job on their head has them."""
    context = Context()
    return ClusterNodes(context.workspace, context.events, JobFiles(context.workspace.jobs))


def registry():
    return Context().registry


def source_of(folder):
    return read_source(list_folder(folder))


def write_project(folder, is_package):
    """A team's own, under the names that Kubeflow's layout gives its folders."""
    for module in (folder / "components/train.py", folder / "pipelines/retrain.py"):
        module.parent.mkdir(parents=True)
        module.write_text('OWNER = "the user"')
        if is_package:
            module.with_name("__init__.py").touch()
    return folder


def sets(*overrides):
    return [part for override in overrides for part in ("--set", override)]


def dfpn(*arguments, cwd=None, prefix=(), **environment):
    """Run the installed command."""
    return subprocess.run(
        [*prefix, DFPN, *map(str, arguments)],
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
    )


def dfpn_json(*arguments, **options):
    process = dfpn(*arguments, "--json", **options)
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


class Command:
    """The installed command in the background, with its output in a file."""

    def __init__(self, *arguments, **environment):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [DFPN, *map(str, arguments), "--json"],
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {name: str(value) for name, value in environment.items()},
        )

    @property
    def said(self):
        return Path(self._log.name).read_text()

    def wait_for(self, condition):
        wait_until(lambda: self.process.poll() is not None or condition(), 300)
        assert self.process.poll() is None, self.said

    def result(self):
        output, _ = self.process.communicate(timeout=600)
        assert self.process.returncode == 0, self.said
        return json.loads(output)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()


def processes_of(home):
    """Those that have `home` as their DFPN_HOME."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if process.environ().get("DFPN_HOME") == str(home) else []
    return [process for process in found if process.pid != os.getpid()]


def in_fp32(model, folder):
    """A copy that predicts as ONNX does."""
    copy = shutil.copytree(model.path, folder / "fp32")
    card = json.loads((copy / "model.json").read_text())
    card["recipe"]["precision"] = "fp32"
    (copy / "model.json").write_text(json.dumps(card))
    return copy


def assert_same_boxes(expected, found):
    """Results or their JSON, image by image. Where scores nearly tie, either box may survive."""
    assert any(map(len, expected))
    for one, other in zip(expected, found, strict=True):
        one, other = (
            image if isinstance(image, list) else image.to_json() for image in (one, other)
        )
        assert len(one) == pytest.approx(len(other), rel=0.02, abs=1)
        for a in one[:10]:
            rows = [[*b["box"], 10 * b["score"]] for b in other if b["label"] == a["label"]]
            assert np.abs(np.subtract(rows, [*a["box"], 10 * a["score"]])).max(axis=1).min() < 0.05
