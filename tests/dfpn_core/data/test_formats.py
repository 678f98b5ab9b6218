import json
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dfpn_core.data.formats import visdrone
from dfpn_core.errors import UserError
from tests.dfpn_core.data import exports
from tests.dfpn_core.data.exports import CLASSES, WRITERS, write
from tests.support import source_of, write_image, write_voc
from tests.tiny import ingested

EVERY_WRITER = pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.__name__)
SMALL_SET = {
    ("train", "vol à Zürich 1"): [("car", 1.5, 2, 30, 20.25), ("bus", 8, 8, 16, 16)],
    ("train", "b.2"): [("truck", 0, 0, 64, 32)],
    ("val", "c"): [("car", 3, 4, 5, 6)],
}
corners = st.tuples(st.integers(0, 160), st.integers(0, 60), st.integers(7, 90), st.integers(1, 60))
objects = st.builds(
    lambda name, c: (name, c[0] / 4, c[1] / 4, (c[0] + c[2]) / 4, (c[1] + c[3]) / 4),
    st.sampled_from(CLASSES),
    corners,
)


def read_back(root):
    dataset, result = ingested(root, root.with_name("store"))
    assert result.skipped == []
    return {
        (r.split, re.sub("_(img|0)000001$", "", r.stem)): [
            (dataset.classes[label], *box)
            for label, box in zip(r.labels.classes, r.labels.boxes.tolist(), strict=True)
        ]
        for r in dataset.records
    }


@settings(max_examples=8)
@given(st.lists(st.lists(objects, min_size=1, max_size=4), min_size=2, max_size=4))
def test_one_set_in_every_format_gives_the_same_boxes(tmp_path_factory, images):
    labels = {("train" if n else "val", f"p{n}"): own for n, own in enumerate(images)}
    for writer in WRITERS:
        writer(root := tmp_path_factory.mktemp("set") / "source", labels)
        assert read_back(root) == labels, writer.__name__


def _text(change):
    def apply(file):
        if file.suffix != ".jpg" and not file.name.startswith("."):
            file.write_bytes(change(file.read_text("utf-8"), file).encode())

    return apply


def _rows(change):
    is_table = lambda text, file: file.suffix == ".txt" and re.match("[0-9]|gsd", text)  # noqa: E731
    return _text(lambda text, file: change(text) if is_table(text, file) else text)


def _has_numbers(file):
    return file.suffix in (".xml", ".json") or file.parent.name in ("labelTxt", "annotations")


def _respelled(text):
    """Of the numbers in SMALL_SET."""
    for plain, other in ("20.25", "2.025e1"), ("1.5", "1.500"), ("16", "16.0"):
        text = re.sub(rf"(?<![\w.]){re.escape(plain)}(?![\w.])", other, text)
    return text


EVERYDAY = {
    "clean": lambda file: None,
    "BOM": _text(lambda text, _: "\ufeff" + text),
    "CRLF": _text(lambda text, _: text.replace("\n", "\r\n")),
    "no last newline": _text(lambda text, _: text.rstrip()),
    "blank last lines": _text(lambda text, _: text + "\n \n"),
    "blank lines": _rows(lambda text: "\n" + text.replace("\n", "\n\n")),
    "spaces": _rows(
        lambda text: " " + text.replace(" ", "  ").replace(",", ", ").replace("\n", " \n")
    ),
    "tabs": _rows(lambda text: text.replace(" ", "\t").replace(",", "\t")),
    "trailing commas": _rows(lambda text: text.replace("\n", ",\n") if "," in text else text),
    "other spellings": _text(lambda text, file: _respelled(text) if _has_numbers(file) else text),
    "upper-case suffixes": lambda file: file.rename(file.with_suffix(file.suffix.upper())),
    "macOS accents": lambda file: file.rename(
        file.with_name(unicodedata.normalize("NFD", file.name))
    ),
}


@EVERY_WRITER
def test_files_saved_in_everyday_ways_read_as_clean_ones(writer, tmp_path):
    for way, change in EVERYDAY.items():
        writer(root := tmp_path / way / "source", SMALL_SET)
        for file in [file for file in root.rglob("*") if file.is_file()]:
            change(file)
        assert read_back(root) == SMALL_SET, way


def visdrone_source(folder, text):
    write_image(folder / "images/0000001_1.jpg")
    write(folder / "annotations/0000001_1.txt", text)
    return folder


def test_visdrone_categories(tmp_path):
    rows = "".join(f"{n},2,3,4,1,{n},0,0\n" for n in range(12))
    dataset, _ = ingested(visdrone_source(tmp_path / "source", rows), tmp_path / "store")
    ((record),) = dataset.records
    assert [dataset.classes[label] for label in record.labels.classes] == list(visdrone.CLASSES)
    assert (dataset.classes[::9], dataset.class_ids[::9]) == (("pedestrian", "motor"), (1, 10))
    assert (record.labels.ignored.tolist(), record.group) == ([[0, 2, 3, 6]], "0000001")


@pytest.mark.parametrize(
    "row",
    [
        "3 0.5 0.5 0.1 0.1",
        "3 0.5 0.5 0.1 0.1 1",
        "1,2,3,4",
        "1,2,3,4,1,12,0,0",
        ",2,3,4,1,4,0,0",
        "1,5,2,3,4,1,4,0,0",
    ],
)
def test_a_foreign_row_is_refused_by_file_and_line(tmp_path, row):
    with pytest.raises(UserError, match=r"0000001_1\.txt, line 3"):
        source_of(visdrone_source(tmp_path, f"1,2,3,4,1,4,0,0\n\n{row}\n"))


def test_a_uavdt_region_holds_for_its_frame_and_frames_without_labels_are_counted(tmp_path):
    for sequence, frame in ("M01", 1), ("M01", 2), ("M01", 3), ("M01", 4), ("M02", 1):
        write_image(tmp_path / f"source/{sequence}/img{frame:06}.jpg")
    write(
        tmp_path / "source/M01_gt_whole.txt", "".join(f"{n},1,5,5,9,9,1,1,2\n" for n in (3, 1, 2))
    )
    write(tmp_path / "source/M01_gt_ignore.txt", "2,9,20,20,10,10,1,-1,-1\n")
    dataset, result = ingested(tmp_path / "source", tmp_path / "store")
    counts = {r.name: (len(r.labels.boxes), len(r.labels.ignored)) for r in dataset.records}
    assert counts == {f"M01_img00000{n}.jpg": (1, int(n == 2)) for n in (1, 2, 3)}
    assert result.unlabelled == 2


def test_voc_objects_regions_and_parts(tmp_path):
    write_image(tmp_path / "a.JPG", format="JPEG")
    hard = (
        "<object><name> véhicule </name><difficult>1</difficult>"
        "<part><name>wheel</name><bndbox><xmin>7</xmin></bndbox></part>"
        "<bndbox><xmin>1.5</xmin><ymin>2</ymin><xmax>9</xmax><ymax>8</ymax></bndbox></object>"
    )
    write_voc(tmp_path / "a.XML", [("DontCare", 0, 0, 5, 5)], extra=hard)
    source = source_of(tmp_path)
    assert (source.classes, source.skipped) == (["véhicule"], [])
    assert source.annotations[0].rows.tolist() == [
        [1.5, 2, 9, 8, 0, 1, 0, 1],
        [0, 0, 5, 5, -1, 0, 0, 2],
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("entity", ['"car"', 'SYSTEM "secret.txt"'])
def test_xml_entities_are_not_expanded(tmp_path, entity, encoding):
    for stem in "ab":
        write_image(tmp_path / f"{stem}.jpg")
    text = write_voc(tmp_path / "a.xml", [("&e;", 1, 1, 9, 9)]).read_text()
    (tmp_path / "a.xml").write_text(f"<!DOCTYPE annotation [<!ENTITY e {entity}>]>{text}", encoding)
    write_voc(tmp_path / "b.xml", [("van", 1, 1, 9, 9)])
    source = source_of(tmp_path)
    assert (source.classes, [one.image.name for one in source.annotations]) == (["van"], ["b.jpg"])
    assert "DOCTYPE" in source.skipped[0].reason


def test_coco_crowds_turned_boxes_and_ids(tmp_path):
    exports.image(tmp_path / "source/a.jpg")
    content = json.loads(
        exports.coco_text({"a.jpg": [("car", 10, 10, 30, 20), ("bus", 1, 1, 9, 9)]}, first_id=5)
    )
    content["annotations"][0]["attributes"] = {"rotation": 90.0}
    content["annotations"][1]["iscrowd"] = 1
    write(tmp_path / "source/a.json", json.dumps(content))
    dataset, _ = ingested(tmp_path / "source", tmp_path / "store")
    (record,) = dataset.records
    assert record.labels.boxes[0].tolist() == pytest.approx([15, 5, 25, 25])
    assert record.labels.crowd.tolist() == [False, True]
    assert record.source_id == 0
    assert dataset.class_ids == (5, 6, 7)


def test_yolo_outlines_scores_and_a_classes_file_for_each_folder(tmp_path):
    for flight, names, row in (
        ("a", "car\nvan", "1 .25 .25 .5 .25 .5 .75"),
        ("b", "van\ncar", "0 .375 .5 .25 .5 0.9"),
    ):
        exports.image(tmp_path / f"source/{flight}/1.jpg")
        write(tmp_path / f"source/{flight}/1.txt", row)
        write(tmp_path / f"source/{flight}/classes.txt", names)
    dataset, _ = ingested(tmp_path / "source", tmp_path / "store")
    found = [
        (dataset.classes[r.labels.classes[0]], r.labels.boxes.tolist()) for r in dataset.records
    ]
    assert found == [("van", [[16, 8, 32, 24]])] * 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3 .5 .5 .1 .1", "line 1: there is no class 3"),
        ("0 0,5 0,5 0,1 0,1", "line 1: expected YOLO"),
        ("0 20 10 8 8", "probably not"),
    ],
)
def test_a_yolo_file_that_cannot_be_meant_is_refused(tmp_path, row, message):
    exports.labelimg_yolo(tmp_path / "source", {("train", "a"): []})
    write(tmp_path / "source/train/a.txt", row)
    with pytest.raises(UserError, match=message):
        ingested(tmp_path / "source", tmp_path / "store")


def test_an_unknown_or_ambiguous_source_says_what_was_found(tmp_path):
    write_image(tmp_path / "source/train/c.jpg")
    with pytest.raises(UserError, match=r"Found: 1 \.jpg\. Expected: COCO .*YOLO"):
        source_of(tmp_path / "source")
    exports.labelimg_voc(tmp_path / "source", SMALL_SET)
    exports.labelimg_yolo(tmp_path / "source", SMALL_SET)
    assert source_of(tmp_path / "source").format == "voc"  # They agree.
    label = next(file for file in tmp_path.rglob("*.txt") if " 0." in file.read_text())
    label.write_text(label.read_text().replace(" 0.", " 0.0", 1))
    with pytest.raises(UserError, match=r"voc \(.*\.xml\) and yolo .* --format"):
        source_of(tmp_path / "source")
    assert ingested(tmp_path / "source", tmp_path / "store", format="yolo")[0].classes == CLASSES


@pytest.mark.parametrize(
    ("name", "content", "outcome"),
    [
        ("labels.txt", b"car", "car"),
        ("data.yml", b"names: car", "car"),
        ("classes.txt", "Fußgänger".encode("cp1252"), "not UTF-8"),
        ("classes.txt", "car".encode("utf-16"), "not UTF-8"),
    ],
)
def test_class_names_are_read_whole_or_refused(tmp_path, name, content, outcome):
    exports.image(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", "0 .5 .5 .1 .1")
    write(tmp_path / "camera.yaml", "%YAML:1.0")
    (tmp_path / name).write_bytes(content)
    if outcome == "car":
        assert source_of(tmp_path).classes == ["car"]
    else:
        with pytest.raises(UserError, match=outcome):
            source_of(tmp_path)


def test_a_poses_points_are_not_an_outline(tmp_path):
    exports.image(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", "0 .5 .5 .5 .5 .1 .1 .2 .2")
    write(tmp_path / "data.yml", "names: [car]\nkpt_shape: [2, 2]")
    assert source_of(tmp_path).annotations[0].rows[0, :4].tolist() == [0.25, 0.25, 0.75, 0.75]
