"""CVAT's importer and Label Studio's converter read the sets that we write."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import dfpn
from dfpn_core.data.dataset import Dataset
from tests.tiny import TINY

DATUMARO = """
import json, sys, datumaro
dataset = datumaro.Dataset.import_from(*sys.argv[1:])
names = dataset.categories()[datumaro.AnnotationType.label]
assert all(item.media.has_data for item in dataset)
boxes = {
    item.id: [[names[a.label].name, *map(float, a.points)] for a in item.annotations]
    for item in dataset
}
print(json.dumps(boxes))
"""
IMPORTERS = {"coco": "coco_instances", "yolo": "yolo", "voc": "voc_detection"}


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    subprocess.check_call(
        [sys.executable, "-m", "venv", folder := tmp_path_factory.mktemp("tools")]
    )
    subprocess.check_call([folder / "bin/pip", "install", "-q", "datumaro", "label-studio-sdk"])
    return folder / "bin"


@pytest.fixture(scope="module")
def trained(scenes, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DFPN_HOME", str(tmp_path_factory.mktemp("home")))
        return dfpn.train(scenes, "dfpn-n", overrides=[*TINY, "steps=120", "batch=8"])


def by_label_studio(tools, isolated, folder, format_):
    boxes, tasks = {}, folder.with_name("tasks.json")
    for source in folder.glob("annotations/*") if format_ == "coco" else [folder]:
        command = tools / "label-studio-converter", "import", format_, "-i", source, "-o", tasks
        subprocess.check_call([*isolated, *command])
        for task in json.loads(tasks.read_text()):
            rows = boxes[Path(task["data"]["image"].rpartition("=")[2]).stem] = []
            for one in (r for a in task.get("annotations", []) for r in a["result"]):
                own, size = (
                    one["value"],
                    np.array([one["original_width"], one["original_height"]]) / 100,
                )
                corner, sides = size * (own["x"], own["y"]), size * (own["width"], own["height"])
                rows.append([*own["rectanglelabels"], *corner, *corner + sides])
    return boxes


@pytest.mark.parametrize("format_", IMPORTERS)
@pytest.mark.parametrize("command", ["label", "unpack"])
def test_labelling_tools_read_the_same_boxes(
    tools, isolated, trained, scenes, tmp_path, command, format_
):
    out = tmp_path / "set"
    if command == "label":
        dfpn.label(trained, scenes / "val", out, format=format_)
    else:
        dfpn.unpack(scenes, out, format_)
    program = *isolated, tools / "python", "-c", DATUMARO, out, IMPORTERS[format_]
    readings = [json.loads(subprocess.check_output(program))]
    # Its converter has no VOC, and takes YOLO only without splits.
    if format_ == "coco" or (format_, command) == ("yolo", "label"):
        readings.append(by_label_studio(tools, isolated, out, format_))
    dataset = Dataset.open(dfpn.ingest(out).uri)
    for reading in readings:
        assert len(reading) == len(dataset.records)
        for record in dataset.records:
            rows = reading[record.stem]
            assert len(rows) == len(record.labels.boxes)
            for box, label in zip(record.labels.boxes, record.labels.classes, strict=True):
                alike = [corners for name, *corners in rows if name == dataset.classes[label]]
                assert abs(alike - box).max(axis=1).min() < 0.02
