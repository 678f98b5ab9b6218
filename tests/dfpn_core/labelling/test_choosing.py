"""Which labels are doubted, and which images are picked."""

import numpy as np

from dfpn_core.labelling.audit import audit
from dfpn_core.labelling.picking import Prospect, look_of, picked, worth_of
from tests.support import detections, record

CLASSES = "car", "van", "unknown to the model"


def box(place, shift=0):
    return [40 * place + shift, 10, 40 * place + 20 + shift, 30]


def test_each_kind_of_mistake_is_named_and_right_labels_are_not():
    right = record(list(map(box, range(12))), [0, 1] * 6, name="right.jpg")
    seen = detections([box(n, 1) for n in range(12)], [0.7] * 12, [0, 1] * 6, CLASSES[:2])
    wrong = record(
        [box(1), box(2), box(3, 9), box(4), box(6), box(7)],
        [0, 1, 0, 0, 2, 0],
        difficult=[False] * 5 + [True],
        ignored=[box(5)],
        name="wrong.jpg",
    )
    # The first is seen twice, and nothing at 1.
    boxes = [box(0), box(0, 2), *map(box, range(2, 6))]
    also = detections(boxes, [0.7, 0.5, *[0.7] * 4], [0, 1, 0, 0, 0, 0], CLASSES[:2])
    findings = [finding for _, finding in audit([right, wrong], [seen, also], CLASSES)]
    assert {(f.file, f.kind, f.box[0], f.label, f.suggested_label) for f in findings} == {
        ("wrong.jpg", "missing", 0, None, "car"),
        ("wrong.jpg", "spurious", 40, "car", None),
        ("wrong.jpg", "wrong_class", 80, "van", "car"),
        ("wrong.jpg", "loose", 129, "car", "car"),
    }
    assert [f.score for f in findings] == sorted((f.score for f in findings), reverse=True)


def test_a_class_that_a_source_does_not_label_is_not_missing():
    found = [detections([box(0)], [0.9], [1], CLASSES)]
    assert [f.kind for _, f in audit([record()], found, CLASSES)] == ["missing"]
    assert audit([record(undeclared=[1])], found, CLASSES) == []


def test_picks_are_uncertain_varied_and_rich_in_rare_classes():
    rng, thresholds = np.random.default_rng(0), np.array([0.3, 0.3])

    def prospect(scores, label=0, pixels=None):
        pixels = rng.integers(256, size=(16, 16, 3), dtype=np.uint8) if pixels is None else pixels
        found = detections([box(0)] * len(scores), scores, [label] * len(scores), CLASSES[:2])
        return Prospect(look_of(pixels), worth_of(found, thresholds))

    assert picked([prospect([]), prospect([0.95] * 3), prospect([0.3] * 3)], 3) == [2, 1, 0]
    assert picked([prospect([0.3] * 9), prospect([0.3] * 8), prospect([0.3] * 4, 1)], 2) == [0, 2]
    scene = rng.integers(200, size=(16, 16, 3), dtype=np.uint8)
    twins = [prospect([0.3] * 9, pixels=scene), prospect([0.3] * 8, pixels=scene + 20)]
    assert picked([*twins, prospect([])], 3) == [0, 2]
