import csv
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfpn_core.data.formats import visdrone
from dfpn_core.evaluation.protocols import score
from tests.dfpn_core.evaluation.coco_reference import pycocotools_metrics
from tests.support import detections, record

NAMES = "a", "b", "c"


def random_image(rng):
    """Coarse boxes and scores, so that overlaps, scores and areas often tie or sit on a limit."""

    def boxes(count):
        corners = rng.integers(6, size=(count, 2)) * 8
        return np.hstack([corners, corners + rng.choice([16, 24, 32, 48, 96, 104], (count, 2))])

    objects, found = rng.choice([0, 3, 25]), rng.choice([0, 10, 60, 350])
    return (
        record(boxes(objects), rng.integers(2, size=objects), crowd=rng.random(objects) < 0.15),
        detections(boxes(found), rng.random(found).round(1), rng.integers(3, size=found), NAMES),
    )


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_coco_equals_pycocotools(seed, images):
    rng = np.random.default_rng(seed)
    truth, found = zip(*(random_image(rng) for _ in range(images)), strict=True)
    expected = pycocotools_metrics([image.labels for image in truth], found, len(NAMES))
    assert score(truth, found, NAMES, "coco").metrics == pytest.approx(expected, abs=1e-9)


@pytest.fixture(scope="module")
def visdrone_val(real_data, tmp_path_factory):
    """Its records by stem."""
    folder = tmp_path_factory.mktemp("labels")
    with zipfile.ZipFile(real_data / "visdrone-labels.zip") as archive:
        archive.extractall(folder, [n for n in archive.namelist() if "val" in n or ".csv" in n])
    with next(folder.rglob("image_sizes.csv")).open() as table:
        sizes = {
            row["name"]: (int(row["width"]), int(row["height"])) for row in csv.DictReader(table)
        }
    records = {}
    for file in sorted(folder.rglob("*.txt")):
        boxes, scores, classes = columns(file)
        ignored = [row.box for row in visdrone.rows(file) if row.category == 0]
        difficult = np.equal(scores, 0)
        size = sizes[file.stem]
        records[file.stem] = record(boxes, classes, size, difficult=difficult, ignored=ignored)
    return records


def columns(file):
    rows = [row for row in visdrone.rows(file) if 1 <= row.category <= 10] if file else []
    return [r.box for r in rows], [r.score for r in rows], [r.category - 1 for r in rows]


@pytest.mark.parametrize("protocol", ["coco", "visdrone"])
@pytest.mark.parametrize("case", ["real-val", "dense-val"])
def test_the_official_tools_scores_on_visdrone_val(
    real_data, visdrone_val, tmp_path, case, protocol
):
    with zipfile.ZipFile(real_data / f"evaluation/{case}.zip") as archive:
        archive.extractall(tmp_path)
    results = {file.stem: file for file in tmp_path.rglob("*.txt")}
    stems = [stem for stem in visdrone_val if case == "real-val" or stem in results]
    found = [detections(*columns(results.get(stem)), visdrone.CLASSES) for stem in stems]
    scores = score([visdrone_val[stem] for stem in stems], found, visdrone.CLASSES, protocol)
    expected = json.loads((real_data / "evaluation/expected.json").read_text())[case][protocol]
    assert scores.metrics == pytest.approx(expected, abs=1e-6)


def ap_by_protocol(truth, found):
    protocols = "aerial", "coco", "visdrone"
    return [score([truth], [found], ("car",), name).metrics["AP"] for name in protocols]


def test_a_detection_in_an_ignored_region():
    truth = record([(200, 200, 240, 240)], ignored=[(0, 0, 100, 100)])
    found = detections([(200, 200, 240, 240), (10, 10, 30, 30)], [0.8, 0.9])
    assert ap_by_protocol(truth, found) == pytest.approx([1, 0.5, 1])


def test_missing_a_difficult_object():
    truth = record([(0, 0, 9, 9), (20, 0, 29, 9)], difficult=[False, True])
    assert ap_by_protocol(truth, detections([(0, 0, 9, 9)], [1])) == pytest.approx(
        [1, 51 / 101, 0.5]
    )


@pytest.mark.parametrize(("cars", "aps"), [(300, [1, 34 / 101, 1]), (1100, [1, 10 / 101, 5 / 11])])
def test_a_crowded_image(cars, aps):
    boxes = [(10 * car, 0, 10 * car + 9, 9) for car in range(cars)]
    assert ap_by_protocol(record(boxes), detections(boxes, [1] * cars)) == pytest.approx(aps)


def test_classes_are_matched_by_name():
    found = detections([(0, 0, 9, 9)] * 2, [0.5, 0.9], [1, 0], names=("boat", "car"))
    scores = score([record([(0, 0, 9, 9)])], [found], ("car", "van"), "aerial")
    assert {name: ap["AP"] for name, ap in scores.classes.items()} == {"car": 1, "van": None}
