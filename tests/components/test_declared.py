"""What a set declares is obeyed or refused."""

import pytest

from dfpn_core.data.dataset import Dataset
from dfpn_core.errors import UserError
from tests.dfpn_core.data import exports
from tests.dfpn_core.data.exports import write
from tests.support import ingest

CAR = [("car", 8, 8, 24, 16)]
SET = {("train", "p"): CAR, ("train", "q"): CAR, ("train", "r"): CAR, ("val", "s"): CAR}
SPLITS = {stem: split for split, stem in SET}


def splits(*sources):
    return {r.stem: r.split for r in Dataset.open(ingest(list(map(str, sources))).uri).records}


@pytest.fixture
def describe(tmp_path):
    """Writes a YAML file in `project`, whose set is in `project/sets/fleet`."""
    exports.ultralytics(root := tmp_path / "project/sets/fleet", SET)
    (root / "fleet.yaml").unlink()

    def describe(text, place="."):
        write(file := tmp_path / "project" / place / "data.yaml", f"{text}\nnames: [car]\n")
        return file

    return describe


@pytest.mark.parametrize(
    "text",
    [
        "path: sets/fleet\ntrain: images/t\nval: images/v",
        "path: /another/machine/sets/fleet\ntrain: [images/t]\nvalid: ./images/v/\ntest: null",
        "path: sets/fleet/images\ntrain: [t/p.jpg, t/q.jpg, t/r.jpg]\nval: [v/s.jpg]",
    ],
)
def test_a_yaml_file_leads_to_its_splits(describe, text):
    assert splits(file := describe(text)) == splits(file.parent) == SPLITS


def test_a_yaml_file_that_is_the_source_is_the_only_one_and_may_lead_elsewhere(describe):
    describe("train: images/v\nval: images/t", "sets/fleet")
    assert splits(describe("path: ../sets/fleet\ntrain: images/t\nval: images/v", "cfg")) == SPLITS


@pytest.mark.parametrize(
    ("splits_given", "named"),
    [
        ("val: images/V", "images/V"),
        ("val: valid/images", "valid/images"),
        ("val: images/v\ntest: images/x", "images/x"),
        ("val: night/images/v", "night/images/v"),
        ("val: ../other/images/v", "other/images/v"),
        ("val: absent.txt", "absent.txt"),
        ("val: stale.txt", "stale.txt"),
        ("val: empty.txt", "empty.txt"),
    ],
)
def test_a_split_that_cannot_be_found_is_refused(describe, splits_given, named):
    root = describe(f"train: images/t\n{splits_given}", "sets/fleet").parent
    write(root / "stale.txt", "images/v/gone.jpg\n")
    write(root / "empty.txt", "\n")
    with pytest.raises(UserError, match=named):
        splits(root)


def test_splits_in_other_folders_are_obeyed(describe, tmp_path):
    exports.ultralytics(other := tmp_path / "project/sets/other", {("val", "u"): CAR})
    fleet, expected = other.with_name("fleet"), dict.fromkeys("pqr", "train") | {"u": "val"}
    assert splits(describe("train: images/t\nval: ../other/images/v", "sets/fleet")) == expected
    assert splits(describe(f"train: {fleet}/images/t\nval: {other}/images/v", "cfg")) == expected


@pytest.mark.parametrize("writer", [exports.dota, exports.labelimg_yolo])
def test_a_yaml_file_without_names_or_beside_dota_gives_its_splits(tmp_path, writer):
    folders = {"train": "day", "val": "night"}
    writer(root := tmp_path / "set", {(folders[split], stem): CAR for split, stem in SET})
    write(root / "data.yaml", "train: day\nval: night\ntest: None\n")
    assert splits(root) == splits(root / "data.yaml") == SPLITS


def test_files_that_only_lie_beside_a_set_stop_nothing(tmp_path):
    exports.coco(root := tmp_path / "set", SET)
    write(root / "train_log.json", '{"epoch": 1}\n{"epoch": 2}\n')
    assert splits(root) == SPLITS


def test_roboflow_names_a_test_split_whether_it_has_one_or_not(describe):
    text = "train: images/t\nval: images/v\ntest: ../test/images\nroboflow: {version: 1}"
    assert splits(describe(text, "sets/fleet").parent) == SPLITS


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text[:40],
        lambda text: text[: text.index('"annotations"')],
        lambda text: text[:-9],
        lambda text: "",
        lambda text: "{}",
        lambda text: exports.coco_text({}),
        lambda text: text.replace("s.jpg", "gone.jpg"),
    ],
)
@pytest.mark.parametrize("writer", [exports.coco, exports.roboflow_coco])
def test_a_coco_file_that_is_cut_or_empty_is_refused(tmp_path, writer, spoil):
    writer(root := tmp_path / "source", SET)
    (file := max(root.rglob("*.json"))).write_text(spoil(file.read_text()))
    with pytest.raises(UserError, match=str(file)):
        splits(root)


def test_coco_files_may_be_the_sources(tmp_path):
    exports.coco(root := tmp_path / "source", SET)
    train, val = sorted(root.rglob("*.json"))
    write(root / "annotations/old_train.json", train.read_text())
    assert splits(val) == {"s": "val"}
    assert splits(train, val) == SPLITS
