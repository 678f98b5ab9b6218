import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.images import decode
from dfpn_core.data.ingest import ingest_folder
from dfpn_core.data.splits import choosing_images, judging_images
from dfpn_core.errors import UserError
from tests.support import write_image, write_voc


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def ingest(source, tmp_path):
    return lambda: ingest_folder(source, tmp_path / "store")


def add(source, name, *objects, **options):
    write_voc(source / f"{name}.xml", *objects)
    return write_image(source / f"{name}.jpg", **options)


def test_hit_uav_has_its_published_counts(real_data, tmp_path):
    dataset, skipped = ingest_folder(real_data / "hit-uav", tmp_path)
    val = dataset.split("val")
    names = Counter(dataset.classes[index] for r in val for index in r.labels.classes)
    assert names == {"Person": 1168, "Car": 719, "Bicycle": 554, "OtherVehicle": 12}
    assert sum(len(record.labels.ignored) for record in val) == 7
    assert (len(dataset.split("train")), len(val), skipped) == (1015, 290, [])


def test_other_real_sources(real_data, tmp_path):
    sample, _ = ingest_folder(real_data / "visdrone-sample", tmp_path)
    assert Counter(r.split for r in sample.records) == {"train": 3, "val": 13, "test": 1}
    cars, _ = ingest_folder(real_data / "exports/labelimg-voc", tmp_path)
    assert (len(cars.records), sum(len(r.labels.boxes) for r in cars.records)) == (5, 130)


def test_bytes_and_labels_come_back(source, ingest):
    file = add(source, "a", [("van", 0.1, 2, 30, 20), ("car", 5, 6, 7, 8)])
    add(source, "b", [])
    dataset = Dataset.open(ingest()[0].path)
    a, b = sorted(dataset.records, key=lambda record: record.name)
    assert dataset.shards.read(a.image) == file.read_bytes()
    assert a.labels.boxes.tolist() == [[0.1, 2, 30, 20], [5, 6, 7, 8]]
    assert [dataset.classes[index] for index in a.labels.classes] == ["van", "car"]
    assert (a.image.width, a.image.height, b.labels.boxes.shape) == (64, 48, (0, 4))


def test_the_version_follows_content_and_a_label_fix_rewrites_no_image(source, ingest, tmp_path):
    add(source, "a")
    first = ingest()[0].version
    moved = shutil.copytree(source, tmp_path / "moved")
    assert ingest_folder(moved, tmp_path / "other")[0].version == first

    shards = sorted((tmp_path / "store/shards").iterdir())
    write_voc(source / "a.xml", [("car", 1, 2, 31, 20)])
    assert ingest()[0].version != first
    assert sorted((tmp_path / "store/shards").iterdir()) == shards


def test_bad_images_and_boxes_are_left_out_and_named(source, ingest):
    add(source, "good", [("car", 1, 2, 9, 9), ("car", 1, 5, 9, 5), ("car", 70, 0, 80, 9)])
    cut, trailing = add(source, "cut"), add(source, "trailing")
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size // 2])
    trailing.write_bytes(trailing.read_bytes() + b"more")
    add(source, "empty").write_bytes(b"")
    write_image(source / "unlabelled.jpg")
    dataset, skipped = ingest()
    boxes = {record.name: len(record.labels.boxes) for record in dataset.records}
    assert boxes == {"good.jpg": 1, "trailing.jpg": 1}
    assert sorted((Path(file).name, reason.split(":")[0]) for file, reason in skipped) == [
        ("cut.jpg", "not a readable image"),
        ("empty.jpg", "not a readable image"),
        ("good.xml", "object 2"),
        ("good.xml", "object 3"),
        ("unlabelled.jpg", "no usable annotation"),
    ]


def test_exif_rotation_gives_the_frame_that_a_viewer_shows(source, ingest):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = add(source, "turned", exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(file)), int)
    assert np.abs(decode(file.read_bytes()) - shown).mean() < 1

    add(source, "raw", exif=exif)
    write_voc(source / "raw.xml", extra="<size><width>64</width><height>48</height></size>")
    dataset, (skipped,) = ingest()
    assert [(r.image.width, r.image.height) for r in dataset.records] == [(48, 64)]
    assert "labelled at 64x48" in skipped.reason


def test_an_image_in_two_splits_is_not_trained_on(source, ingest):
    add(source, "train/a")
    shutil.copy(add(source, "val/b"), add(source, "train/copy"))
    dataset, (skipped,) = ingest()
    assert [(r.split, r.name) for r in dataset.records] == [("train", "a.jpg"), ("val", "b.jpg")]
    assert "val has the same image" in skipped.reason


def test_made_splits_hold_as_data_grows(source, ingest):
    def grow(numbers):
        for number in numbers:
            add(source, str(number))
        dataset = ingest()[0]
        return dataset, {record.name: record.split for record in dataset.records}

    assert sorted(grow(range(2))[1].values()) == ["train", "val"]
    _, before = grow(range(2, 40))
    dataset, after = grow(range(40, 100))
    assert before.items() <= after.items()
    choosing, judging = ({r.name for r in f(dataset)} for f in (choosing_images, judging_images))
    assert choosing ^ judging == {name for name, split in after.items() if split == "val"}
    assert min(len(choosing), len(judging)) >= 5


def test_ingesting_again_mends_lost_shards(source, ingest, tmp_path):
    file, (dataset, _) = add(source, "a"), ingest()
    shutil.rmtree(tmp_path / "store/shards")
    with pytest.raises(UserError, match="Ingest the source again"):
        dataset.shards.read(dataset.records[0].image)
    mended, _ = ingest()
    assert mended.shards.read(mended.records[0].image) == file.read_bytes()


def test_a_later_format_is_refused(source, ingest):
    add(source, "a")
    path = ingest()[0].path
    header = {"dfpn": json.dumps({"format": 99})}
    pq.write_table(pq.read_table(path).replace_schema_metadata(header), path)
    with pytest.raises(UserError, match="format version 99"):
        Dataset.open(path)
