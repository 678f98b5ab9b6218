"""Which files a source has, which belong together, and in which split."""

import os

import pytest

from dfpn_core.data.formats.names import Folders, split_of_file
from dfpn_core.data.listing import list_folder
from dfpn_core.errors import UserError
from tests.dfpn_core.data import exports
from tests.dfpn_core.data.exports import write
from tests.support import source_of, write_image, write_voc
from tests.tiny import ingested


def splits_of(source):
    return {annotation.image.path: annotation.split for annotation in source.annotations}


def test_voc_lists_give_the_splits(tmp_path):
    for stem in "a", "b", "c.1", "d":
        write_image(tmp_path / f"JPEGImages/{stem}.jpg")
        write_image(tmp_path / f"SegmentationClass/{stem}.png")
        write_voc(tmp_path / f"Annotations/{stem}.xml")
    lists = {
        "trainval": "a\nb\n",
        "val": "JPEGImages\\b.jpg\n",
        "test": "c.1 \n",
        "car_train": "d -1\n",
    }
    for name, text in lists.items():
        write(tmp_path / f"ImageSets/Main/{name}.txt", text)
    source = source_of(tmp_path)
    assert list(splits_of(source).values()) == ["train", "val", "test"]
    assert "none of the lists" in source.skipped[0].reason


def test_equal_names_are_paired_within_their_own_split(tmp_path):
    for folder in "train", "valid":
        write_image(tmp_path / f"images/{folder}/1.jpg")
        write_voc(tmp_path / f"labels/{folder}/1.xml")
    assert splits_of(source_of(tmp_path)) == {
        "images/train/1.jpg": "train",
        "images/valid/1.jpg": "val",
    }


@pytest.mark.parametrize(("images", "labels"), [("", ""), ("images/", "labels/")])
def test_a_deleted_photos_labels_never_go_to_another(tmp_path, images, labels):
    for name in "may/DJI_2", "june/DJI_1":
        write_image(tmp_path / f"{images}{name}.jpg")
        write_voc(tmp_path / f"{labels}{name}.xml")
    write_voc(tmp_path / f"{labels}may/DJI_1.xml", [("boat", 1, 1, 9, 9)])
    write_voc(
        tmp_path / f"{labels}may/old.xml", [("boat", 1, 1, 9, 9)], "<filename>DJI_2</filename>"
    )
    source = source_of(tmp_path)
    assert (len(source.annotations), source.classes, len(source.skipped)) == (2, ["car"], 2)


def test_lists_tell_equal_names_apart_by_subfolder(tmp_path):
    for video in "abc":
        write_image(tmp_path / f"JPEGImages/{video}/0.jpg")
        write_voc(tmp_path / f"Annotations/{video}/0.xml")
    write(tmp_path / "Annotations/classes.txt", "car")
    write(tmp_path / "ImageSets/Main/train.txt", "a/0")
    write(tmp_path / "ImageSets/Main/val.txt", "b/0")
    assert splits_of(source_of(tmp_path)) == {
        "JPEGImages/a/0.jpg": "train",
        "JPEGImages/b/0.jpg": "val",
    }


def test_a_path_in_a_label_file_cannot_reach_outside_the_source(tmp_path):
    exports.image(tmp_path / "outside.jpg")
    exports.image(tmp_path / "source/inside.jpg")
    names = "inside.jpg", "../outside.jpg", str(tmp_path / "outside.jpg")
    write(
        tmp_path / "source/all.json",
        exports.coco_text({name: [("car", 1, 1, 9, 9)] for name in names}),
    )
    source = source_of(tmp_path / "source")
    assert [one.image.name for one in source.annotations] == ["inside.jpg"]
    assert len(source.skipped) == 2


def test_a_val_that_repeats_train_is_not_used(tmp_path):
    exports.ultralytics(
        tmp_path / "source", {("train", f"p{n}"): [("car", 1, 1, 9, 9)] for n in range(5)}
    )
    write(
        tmp_path / "source/fleet.yaml",
        "train: images/t\nval: images/t\ntest: images/t\nnames: [car]",
    )
    _, result = ingested(tmp_path / "source", tmp_path / "store")
    assert [result.splits[split].images for split in ("train", "val")] == [4, 1]


@pytest.mark.parametrize(
    ("root", "folder", "split"),
    [
        ("set", "VisDrone2019-DET-test-dev/annotations", "test"),
        ("set", "Val2017", "val"),
        ("set", "fleet_val_images", "val"),
        ("set", "labels_test", "test"),
        ("set", "flight_test_1", None),
        ("set", "May test flight", None),
        ("set", "festival", None),
        ("VisDrone2019-DET-val", "annotations", "val"),
        ("valid", "", "val"),
        ("test", "train", "train"),
        ("drone_test", "", None),
    ],
)
def test_which_folders_name_a_split(root, folder, split):
    folders = Folders(root, [folder, "fleet_train_images"])
    assert (folders.split(folder) or folders.whole_split) == split


@pytest.mark.parametrize(
    ("stem", "split"),
    [
        ("instances_Validation", "val"),
        ("val_coco", "val"),
        ("train_list", "train"),
        ("train_val", None),
        ("festival", None),
    ],
)
def test_which_files_name_a_split(stem, split):
    assert split_of_file(stem) == split


def test_labels_of_a_flight_whose_images_have_gone_do_not_go_to_another(tmp_path):
    for images, labels in "AA", "BC":
        write_image(tmp_path / f"images/{images}/DJI_{labels}.jpg")
        write_voc(tmp_path / f"labels/{labels}/DJI_{labels}.xml")
    assert [one.file and one.file.folder for one in source_of(tmp_path).annotations] == [
        "labels/A",
        None,
    ]


def test_linked_folders_are_read_and_loops_are_not(tmp_path):
    write_image(tmp_path / "pool/1.jpg")
    (tmp_path / "set").mkdir()
    (tmp_path / "set/images").symlink_to(tmp_path / "pool")
    (tmp_path / "set/loop").symlink_to(tmp_path / "set")
    assert [file.path for file in list_folder(tmp_path / "set").files] == ["images/1.jpg"]


def test_a_name_that_is_not_text_is_refused(tmp_path):
    write_voc(tmp_path / os.fsdecode(b"caf\xe9.xml"))
    with pytest.raises(UserError, match="not UTF-8"):
        list_folder(tmp_path)
