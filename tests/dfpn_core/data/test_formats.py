import os
import zipfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfpn_core.data.formats import read_source, visdrone
from dfpn_core.data.formats.source import split_of_folder
from dfpn_core.errors import UserError
from tests.support import write_image, write_voc


def visdrone_boxes(folder, text):
    write_image(folder / "images/0000001_1.jpg")
    (folder / "annotations").mkdir(exist_ok=True)
    (folder / "annotations/0000001_1.txt").write_bytes(text.encode())
    (image,) = read_source(folder).images
    assert image.group == "0000001"
    return image.boxes


def test_visdrone_categories(tmp_path):
    boxes = visdrone_boxes(tmp_path, "".join(f"1,2,3,4,1,{n},0,0\n" for n in range(12)))
    assert [box.label for box in boxes] == [None, *visdrone.CLASSES]
    assert (boxes[1].label, boxes[10].label, boxes[1].box) == ("pedestrian", "motor", (1, 2, 4, 6))


@given(
    rows=st.lists(st.tuples(*[st.integers(1, 2000)] * 4, st.integers(1, 10)), max_size=5),
    start=st.sampled_from(["", "\ufeff"]),
    comma=st.sampled_from([",", ", "]),
    end=st.sampled_from(["\n", "\r\n", ",\n", " \n\n"]),
)
def test_visdrone_files_as_people_save_them(tmp_path_factory, rows, start, comma, end):
    lines = [comma.join(map(str, [*row[:4], 1, row[4], 0, 0])) + end for row in rows]
    boxes = visdrone_boxes(tmp_path_factory.mktemp("source"), start + "".join(lines))
    expected = [((x, y, x + w, y + h), visdrone.CLASSES[n - 1]) for x, y, w, h, n in rows]
    assert [(box.box, box.label) for box in boxes] == expected


@pytest.mark.parametrize(
    "row",
    ["3 0.5 0.5 0.1 0.1", "1,2,3,4", "1,2,3,4,1,12,0,0", ",2,3,4,1,4,0,0", "1,5,2,3,4,1,4,0,0"],
)
def test_a_foreign_row_is_refused_by_file_and_line(tmp_path, row):
    with pytest.raises(UserError, match=r"0000001_1\.txt, line 2"):
        visdrone_boxes(tmp_path, f"1,2,3,4,1,4,0,0\n{row}\n")


def test_all_of_visdrone_val_is_read(real_data, tmp_path):
    with zipfile.ZipFile(real_data / "visdrone-labels.zip") as archive:
        archive.extractall(tmp_path, [name for name in archive.namelist() if "val" in name])
    categories = Counter(r.category for f in tmp_path.rglob("*.txt") for r in visdrone.rows(f))
    assert (categories.pop(0), categories.pop(11), categories.total()) == (1378, 32, 38759)


def test_voc_objects_regions_and_parts(tmp_path):
    write_image(tmp_path / "a.JPG", format="JPEG")
    hard = (
        "<object><name> véhicule </name><difficult>1</difficult>"
        "<part><name>wheel</name><bndbox><xmin>7</xmin></bndbox></part>"
        "<bndbox><xmin>1.5</xmin><ymin>2</ymin><xmax>9</xmax><ymax>8</ymax></bndbox></object>"
    )
    write_voc(tmp_path / "a.XML", [("DontCare", 0, 0, 5, 5)], extra=hard)
    (tmp_path / "._a.xml").write_bytes(b"\0\5")
    source = read_source(tmp_path)
    assert (source.classes, source.skipped) == (["véhicule"], [])
    assert [(box.label, box.box, box.difficult) for box in source.images[0].boxes] == [
        ("véhicule", (1.5, 2, 9, 8), True),
        (None, (0, 0, 5, 5), False),
    ]


def test_voc_lists_give_the_splits(tmp_path):
    for stem in "a", "b", "c.1", "d":
        write_image(tmp_path / f"JPEGImages/{stem}.jpg")
        write_image(tmp_path / f"SegmentationClass/{stem}.png")
        write_voc(tmp_path / f"Annotations/{stem}.xml")
    lists = tmp_path / "ImageSets/Main"
    lists.mkdir(parents=True)
    (lists / "trainval.txt").write_text("a\r\nb\r\n\r\n", "utf-8-sig")
    (lists / "val.txt").write_text("JPEGImages\\b.jpg\n")
    (lists / "test.txt").write_text("c.1 \n")
    (lists / "car_train.txt").write_text("d -1\n")
    source = read_source(tmp_path)
    splits = {image.file.name: image.split for image in source.images}
    assert splits == {"a.jpg": "train", "b.jpg": "val", "c.1.jpg": "test"}
    assert "none of the lists" in source.skipped[0].reason


def test_voc_pairs_equal_names_within_their_own_split(tmp_path):
    for folder in "train", "valid":
        write_image(tmp_path / f"images/{folder}/1.jpg")
        write_voc(tmp_path / f"labels/{folder}/1.xml")
    pairs = [(i.split, i.file.parent.name) for i in read_source(tmp_path).images]
    assert pairs == [("train", "train"), ("val", "valid")]


def test_an_unknown_folder_says_what_was_found(tmp_path):
    write_image(tmp_path / "a.jpg")
    with pytest.raises(UserError, match=r"Found: 1 \.jpg\. Expected: VisDrone"):
        read_source(tmp_path)


@pytest.mark.parametrize(("images", "labels"), [("", ""), ("images/", "labels/")])
def test_voc_never_gives_a_deleted_photos_labels_to_another(tmp_path, images, labels):
    for name in "may/DJI_2", "june/DJI_1":
        write_image(tmp_path / f"{images}{name}.jpg"), write_voc(tmp_path / f"{labels}{name}.xml")
    write_voc(tmp_path / f"{labels}may/DJI_1.xml", [("boat", 1, 1, 9, 9)])
    write_voc(
        tmp_path / f"{labels}may/old.xml", [("boat", 1, 1, 9, 9)], "<filename>DJI_2</filename>"
    )
    source = read_source(tmp_path)
    assert (len(source.images), source.classes, len(source.skipped)) == (2, ["car"], 2)


def test_voc_lists_tell_equal_names_apart_by_subfolder(tmp_path):
    for video in "abc":
        write_image(tmp_path / f"JPEGImages/{video}/0.jpg")
        write_voc(tmp_path / f"Annotations/{video}/0.xml")
    (tmp_path / "Annotations/classes.txt").write_text("car")
    (tmp_path / "ImageSets/Main").mkdir(parents=True)
    (tmp_path / "ImageSets/Main/train.txt").write_text("a/0")
    (tmp_path / "ImageSets/Main/val.txt").write_text("b/0")
    splits = {image.file.parent.name: image.split for image in read_source(tmp_path).images}
    assert splits == {"a": "train", "b": "val"}


@pytest.mark.parametrize(
    ("root", "folder", "split"),
    [
        ("set", "VisDrone2019-DET-test-dev/annotations", "test"),
        ("set", "Val2017", "val"),
        ("set", "my_train_images", "train"),
        ("set", "May test flight", None),
        ("set", "festival", None),
        ("VisDrone2019-DET-val", "annotations", "val"),
        ("valid", ".", "val"),
        ("test", "train", "train"),
        ("drone_test", ".", None),
    ],
)
def test_which_folders_name_a_split(root, folder, split):
    assert split_of_folder(Path(root, folder, "a.xml"), Path(root)) == split


def test_linked_folders_are_read_and_loops_are_not(tmp_path):
    write_image(tmp_path / "pool/DJI_1.jpg"), write_image(tmp_path / "pool/DJI_2.jpg")
    for split, stem in ("train", "DJI_1"), ("val", "DJI_2"):
        (tmp_path / f"set/{split}/annotations").mkdir(parents=True)
        (tmp_path / f"set/{split}/annotations/{stem}.txt").touch()
        (tmp_path / f"set/{split}/images").symlink_to(tmp_path / "pool")
    (tmp_path / "set/val/loop").symlink_to(tmp_path / "set")
    found = [(image.split, image.group) for image in read_source(tmp_path / "set").images]
    assert found == [("train", "DJI_1"), ("val", "DJI_2")]


def test_a_name_that_is_not_text_is_refused(tmp_path):
    write_voc(tmp_path / os.fsdecode(b"caf\xe9.xml"))
    with pytest.raises(UserError, match="not UTF-8"):
        read_source(tmp_path)
