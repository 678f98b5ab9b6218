"""Other programs' detections score rightly, or not at all. All of these find every object."""

import json

import pytest

from dfpn_core.errors import UserError
from dfpn_core.evaluation.protocols import score
from dfpn_core.evaluation.result_files import read_detections, write_detections
from dfpn_core.location import Location
from tests.dfpn_core.data import exports
from tests.dfpn_core.data.exports import CLASSES, write
from tests.tiny import ingested

# The files are numbered, but not as their ids are. No object is of the first class.
VAL = {
    str(name): [("truck", 6 * name, 2, 6 * name + 5, 9), ("bus", 6 * name, 20, 6 * name + 5, 30)]
    for name in (3, 0, 1, 4, 2)
}
LABELS = {("val", name): own for name, own in VAL.items()} | {("train", "t"): VAL["1"]}


def results(first_category, by_id=False, **more):
    return [
        {
            "image_id": number if by_id else int(name),
            "category_id": CLASSES.index(label) + first_category,
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "score": 0.8,
        }
        | {key: value.format(name) for key, value in more.items()}
        for number, (name, own) in enumerate(VAL.items())
        for label, x1, y1, x2, y2 in own
    ]


@pytest.fixture
def ap(tmp_path):
    exports.coco(root := tmp_path / "source", LABELS)
    train = root / "annotations/instances_train2017.json"
    train.write_text(exports.coco_text({"t.jpg": VAL["1"]}, first_id=11))
    train.rename(train.with_name("z_train.json"))  # So that its ids are read last.
    dataset, _ = ingested(root, tmp_path / "store")

    def ap(found, left_out=()):
        if isinstance(found, list):
            write(tmp_path / "found.json", json.dumps(found))
            found = tmp_path / "found.json"
        ap.notes, val = [], dataset.split("val")
        ap.found = read_detections(found, dataset, val, left_out, ap.notes.append)
        return score(val, ap.found, dataset.classes, "coco").metrics["AP"]

    ap.dataset = dataset
    return ap


def test_a_splits_own_ids_are_the_usual_reading_and_are_what_we_write(ap, tmp_path):
    assert (ap(results(1, by_id=True)), ap.notes) == (1, [])
    write_detections(Location.of(tmp_path / "out"), ap.dataset, ap.dataset.split("val"), ap.found)
    written = json.loads((tmp_path / "out/coco.json").read_text())
    assert sorted(written, key=lambda one: one["image_id"]) == results(1, by_id=True)


@pytest.mark.parametrize(
    ("found", "said"),
    [
        (results(1), "their file names"),
        (results(0, by_id=True), "count from 0"),
        (results(0), "their file names, and classes count from 0"),
        (results(11, by_id=True), "other splits"),
    ],
)
def test_another_reading_is_taken_and_named_if_the_labels_show_it(ap, found, said):
    assert ap(found) == 1
    assert said in ap.notes[0]


def test_a_file_name_decides(ap):
    assert ap(results(1, file_name="C:\\val\\{}.jpg")[:2]) == pytest.approx(21 / 101)


def test_a_category_name_decides(ap):
    found = results(1, by_id=True)
    named = [
        one | {"category_id": 1, "category_name": CLASSES[one["category_id"] - 1]} for one in found
    ]
    assert (ap(named), ap.notes) == (1, [])


def test_classes_that_are_nearly_all_wrong_are_refused(ap):
    swapped = [one | {"category_id": 5 - one["category_id"]} for one in results(1, by_id=True)]
    swapped += [swapped[0] | {"category_id": 3, "score": 0.1}]
    with pytest.raises(UserError, match="1 car, 2 truck, 3 bus"):
        ap([*swapped, swapped[0] | {"category_id": 1, "score": 0.1}])


def test_boxes_that_lie_on_nothing_are_mentioned(ap):
    assert ap([one | {"bbox": [0.1, 0.1, 0.2, 0.2]} for one in results(1, by_id=True)]) == 0
    assert "Hardly any box" in ap.notes[0]


def test_detections_on_images_that_were_left_out_are_dropped(ap):
    found = [*results(1, by_id=True), results(1)[0] | {"image_id": "unlabelled"}]
    assert ap(found, left_out={"unlabelled"}) == 1
    with pytest.raises(UserError, match="not in this split"):
        ap(found)


@pytest.mark.parametrize("tail", [" 0.8", " 0.8 12", "", " 12"])
def test_ultralytics_text_files(ap, tmp_path, tail):
    for name, own in VAL.items():
        write(tmp_path / f"labels/{name}.txt", exports.yolo_rows(own).replace("\n", f"{tail}\n"))
    if "0.8" in tail:
        assert (ap(tmp_path / "labels"), ap.notes) == (1, [])
    else:
        with pytest.raises(UserError, match="save_conf=True"):
            ap(tmp_path / "labels")
