import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfpn_core.data.formats import visdrone
from dfpn_core.evaluation.protocols import score
from tests.dfpn_core.evaluation.coco_reference import pycocotools_metrics
from tests.support import detections, labels

NAMES = "a", "b", "c"


def random_image(rng):
    """Coarse boxes and scores, so that overlaps, scores and areas often tie or sit on a limit."""

    def boxes(count):
        corners = rng.integers(6, size=(count, 2)) * 8
        return np.hstack([corners, corners + rng.choice([16, 24, 32, 48, 96, 104], (count, 2))])

    objects, found = rng.choice([0, 3, 25]), rng.choice([0, 10, 60, 350])
    return (
        labels(boxes(objects), rng.integers(2, size=objects), crowd=rng.random(objects) < 0.15),
        detections(boxes(found), rng.random(found).round(1), rng.integers(3, size=found), NAMES),
    )


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_coco_equals_pycocotools(seed, images):
    rng = np.random.default_rng(seed)
    truth, found = zip(*(random_image(rng) for _ in range(images)), strict=True)
    expected = pycocotools_metrics(truth, found, len(NAMES))
    assert score(truth, found, NAMES, "coco").metrics == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("case", ["real-val", "dense-val"])
def test_coco_on_visdrone_val(real_data, tmp_path, case):
    with zipfile.ZipFile(real_data / "visdrone-labels.zip") as archive:
        archive.extractall(tmp_path / "truth", [n for n in archive.namelist() if "val" in n])
    with zipfile.ZipFile(real_data / f"evaluation/{case}.zip") as archive:
        archive.extractall(tmp_path / "found")
    results = {file.name: file for file in (tmp_path / "found").rglob("*.txt")}

    def columns(file):
        rows = [row for row in visdrone.rows(file) if 1 <= row.category <= 10] if file else []
        return [r.box for r in rows], [r.score for r in rows], [r.category - 1 for r in rows]

    files = sorted((tmp_path / "truth").rglob("*.txt"))
    files = [file for file in files if case == "real-val" or file.name in results]
    truth = [labels(*columns(file)[::2]) for file in files]
    found = [detections(*columns(results.get(file.name)), visdrone.CLASSES) for file in files]
    expected = json.loads((real_data / "evaluation/expected.json").read_text())[case]["coco"]
    assert score(truth, found, visdrone.CLASSES, "coco").metrics == pytest.approx(
        expected, abs=1e-6
    )


def ap_by_protocol(truth, found):
    return [score([truth], [found], ("car",), name).metrics["AP"] for name in ("aerial", "coco")]


def test_only_aerial_forgives_a_detection_in_an_ignored_region():
    truth = labels([(200, 200, 240, 240)], ignored=[(0, 0, 100, 100)])
    found = detections([(200, 200, 240, 240), (10, 10, 30, 30)], [0.8, 0.9])
    assert ap_by_protocol(truth, found) == pytest.approx([1, 0.5])


def test_only_aerial_forgives_missing_a_difficult_object():
    truth = labels([(0, 0, 9, 9), (20, 0, 29, 9)], difficult=[False, True])
    assert ap_by_protocol(truth, detections([(0, 0, 9, 9)], [1])) == pytest.approx([1, 51 / 101])


@pytest.mark.parametrize(("cars", "coco_ap"), [(300, 34 / 101), (1100, 10 / 101)])
def test_only_aerial_counts_every_car_of_a_crowded_image(cars, coco_ap):
    boxes = [(10 * car, 0, 10 * car + 9, 9) for car in range(cars)]
    assert ap_by_protocol(labels(boxes), detections(boxes, [1] * cars)) == pytest.approx(
        [1, coco_ap]
    )


def test_classes_are_matched_by_name():
    found = detections([(0, 0, 9, 9)] * 2, [0.5, 0.9], [1, 0], names=("boat", "car"))
    scores = score([labels([(0, 0, 9, 9)])], [found], ("car", "van"), "aerial")
    assert {name: ap["AP"] for name, ap in scores.classes.items()} == {"car": 1, "van": None}
