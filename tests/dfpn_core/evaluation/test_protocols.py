import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfpn_core.evaluation.curves import best_threshold
from dfpn_core.evaluation.mistakes import confusion, worst_images
from dfpn_core.evaluation.protocols import match_under, score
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
    metrics = score(truth, found, NAMES, "coco").metrics
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, abs=1e-9)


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


def test_voc_is_the_exact_area_at_one_threshold_without_difficult_objects():
    truth = record(
        [(0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10), (60, 0, 70, 10)], difficult=[0, 0, 0, 1]
    )
    boxes = [(0, 0, 10, 6), (90, 0, 99, 9), (60, 0, 70, 10), (20, 0, 30, 10)]
    metrics = score([truth], [detections(boxes, [0.9, 0.8, 0.7, 0.6])], ("car",), "voc").metrics
    assert metrics["AP"] == metrics["AP50"] == pytest.approx((1 + 2 / 3) / 3)
    assert metrics["AP75"] is None


@pytest.mark.parametrize("protocol", ["aerial", "coco", "visdrone", "voc"])
def test_each_protocol_scores_by_class_and_size(protocol):
    boxes = [(0, 0, 15, 15), (20, 0, 36, 16), (100, 0, 150, 50)]
    scores = score([record(boxes)], [detections(boxes[:1], [1])], ("car",), protocol)
    by_size = [scores.classes["car"][f"AP{band}"] for band in "tsml"]
    assert by_size == pytest.approx([1, 0.5, 0, None], abs=0.005)
    assert scores.objects == {"car": 3}


@pytest.mark.parametrize("protocol", ["aerial", "visdrone"])
def test_a_class_is_not_scored_on_the_images_of_a_source_that_lacks_it(protocol):
    box, names = [(0, 0, 9, 9)], ("car", "van")
    found = [detections(box, [score_], [1], names) for score_ in (0.5, 0.9)]
    assert (
        score([record(box, [1]), record(undeclared=[1])], found, names, protocol).metrics["AP"] == 1
    )


def test_mistakes_and_the_threshold_worked_by_hand():
    boxes, names = [(20 * n, 0, 20 * n + 9, 9) for n in range(5)], ("car", "van")
    truths = [record(boxes[:1]), record(boxes[:3], [0, 0, 1], ignored=[(75, 0, 99, 20)])]
    found = [
        detections(boxes[:1], [0.9], [0], names),
        detections(
            [boxes[0], boxes[1], boxes[3], boxes[4]], [0.8, 0.4, 0.3, 0.7], [0, 1, 0, 0], names
        ),
    ]
    assert confusion(truths, found, names).tolist() == [[2, 1, 0], [0, 0, 1], [1, 0, 0]]
    (worst,) = worst_images(truths, found, names, count=5)
    assert (worst.misses[:, 0].tolist(), sorted(worst.false_alarms[:, 0])) == ([20, 40], [20, 60])
    assert best_threshold(match_under("aerial", truths, found, names)) == pytest.approx(0.6)


def test_a_classs_best_threshold_parts_its_hits_from_its_false_alarms():
    boxes = [[30 * n, 0, 30 * n + 20, 20] for n in range(6)]
    truth = record(boxes[:4], [0, 0, 1, 1])
    found = detections(boxes, [0.9, 0.8, 0.3, 0.2, 0.6, 0.1], [0, 0, 1, 1, 0, 1], ("car", "van"))
    matches = match_under("aerial", [truth], [found], ("car", "van"))
    assert [best_threshold(matches, label) for label in (0, 1, None)] == [0.7, 0.15, 0.15]
