import json
import os
import shutil
import time
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.images import decode
from dfpn_core.data.splits import held_out_images, selection_images
from dfpn_core.data.statistics import describe
from dfpn_core.errors import UserError
from dfpn_core.location import Location
from tests import real_sets
from tests.dfpn_core.data import exports
from tests.support import write_image, write_voc
from tests.tiny import ingested


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def ingest(source, tmp_path):
    return lambda **options: ingested(source, tmp_path / "store", **options)


def add(source, name, *objects, **options):
    write_voc(source / f"{name}.xml", *objects)
    return write_image(source / f"{name}.jpg", **options)


def test_hit_uav_has_its_published_counts(real_data, tmp_path):
    dataset, result = ingested(real_data / "hit-uav", tmp_path)
    val = dataset.split("val")
    names = Counter(dataset.classes[index] for r in val for index in r.labels.classes)
    assert names == {"Person": 1168, "Car": 719, "Bicycle": 554, "OtherVehicle": 12}
    assert sum(len(record.labels.ignored) for record in val) == 7
    assert (len(dataset.split("train")), len(val), result.skipped) == (1015, 290, [])


@pytest.mark.parametrize(
    ("folder", "images", "boxes", "classes"),
    [
        ("visdrone-sample", {"train": 3, "val": 13, "test": 1}, None, 10),
        ("exports/roboflow-coco", {"val": 49, "test": 25}, 74, 1),
        ("exports/cvat-coco", 6, 161, 35),
        ("exports/labelimg-voc", 5, 130, 1),
        ("exports/darknet-yolo", 4, 50, None),
    ],
)
def test_real_exports_have_their_counts(real_data, tmp_path, folder, images, boxes, classes):
    dataset, result = ingested(real_data / folder, tmp_path)
    assert images in (Counter(record.split for record in dataset.records), len(dataset.records))
    assert boxes in (None, sum(split.objects for split in result.splits.values()))
    assert (classes or len(dataset.classes), result.skipped) == (len(dataset.classes), [])
    assert dataset.split("val")


def test_visdrone_val_has_its_counts_and_the_papers_scale_imbalance(real_data, source, ingest):
    real_sets.visdrone(real_data, source, ["val"])
    dataset, result = ingest()
    val = result.splits["val"]
    assert (val.images, val.objects, val.ignored) == (548, 38759, 1378)
    statistics = describe(dataset.records, dataset.classes)
    papers = [1.16, 1.28, 1.48, 1.18, 1.92, 2.41, 1.96, 2.00, 2.54, 1.35]
    assert list(statistics.si.values()) == pytest.approx(papers, abs=0.005)
    assert (statistics.objects_an_image["most"], sum(statistics.sizes.values())) == (317, 38759)


def test_bytes_and_labels_come_back(source, ingest):
    file = add(source, "a", [("van", 0.1, 2, 30, 20), ("car", 5, 6, 7, 8)])
    add(source, "b", [])
    dataset = ingest()[0]
    a, b = sorted(dataset.records, key=lambda record: record.name)
    assert dataset.shards.read(a.image) == file.read_bytes()
    assert a.labels.boxes.tolist() == [[0.1, 2, 30, 20], [5, 6, 7, 8]]
    assert [dataset.classes[index] for index in a.labels.classes] == ["van", "car"]
    assert (a.image.width, a.image.height, b.labels.boxes.shape) == (64, 48, (0, 4))


def test_the_version_follows_content_and_a_label_fix_rewrites_no_image(source, ingest, tmp_path):
    add(source, "a")
    first = ingest()[0].version
    moved = shutil.copytree(source, tmp_path / "moved")
    assert ingested(moved, tmp_path / "other")[0].version == first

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
    zeroed = add(source, "zeroed")
    zeroed.write_bytes(zeroed.read_bytes()[:-500] + bytes(500))
    add(source, "padded").write_bytes(trailing.read_bytes()[:-4] + bytes(500))
    dataset, result = ingest()
    boxes = {record.name: len(record.labels.boxes) for record in dataset.records}
    assert boxes == {"good.jpg": 1, "padded.jpg": 1, "trailing.jpg": 1}
    assert sorted((Path(one.file).name, one.reason.split(":")[0]) for one in result.skipped) == [
        ("cut.jpg", "not a readable image"),
        ("empty.jpg", "not a readable image"),
        ("good.xml", "object 2"),
        ("good.xml", "object 3"),
        ("zeroed.jpg", "not a readable image"),
    ]


def test_a_box_without_height_is_dropped_and_counted(source, ingest):
    write_image(source / "images/a.jpg", (700, 200))
    exports.write(source / "annotations/a.txt", "1,2,3,4,1,4,0,0\n611,158,4,0,1,4,0,0\n")
    dataset, result = ingest()
    assert len(dataset.records[0].labels.boxes) == 1
    assert [one.reason for one in result.skipped] == ["line 2: the box has no area"]


@pytest.mark.parametrize("what", ["images", "boxes"])
def test_a_source_that_is_mostly_unusable_is_refused(source, ingest, what):
    for number in range(12):
        is_bad = number >= 4
        file = add(source, str(number), [("car", 99 * (is_bad and what == "boxes"), 0, 200, 9)])
        if is_bad and what == "images":
            file.write_text(str(number))
    with pytest.raises(UserError, match=f"8 of the 12 {what} .* For example, "):
        ingest()


@pytest.mark.parametrize("suffix", ["png", "tif", "bmp", "webp"])
@pytest.mark.parametrize("mode", ["RGB", "L", "P", "RGBA", "1"])
def test_every_kind_of_image_shows_what_pillow_shows(tmp_path, suffix, mode):
    picture = Image.open(write_image(tmp_path / "a.png")).convert(mode)
    picture.save(file := tmp_path / f"b.{suffix}", lossless=True)
    assert np.array_equal(decode(file.read_bytes()), np.asarray(picture.convert("RGB")))


def test_input_past_a_limit_is_refused_unread(source, ingest):
    add(source, "good")
    add(source, "huge").write_bytes(_png_header(20_000, 9_000))
    assert "160 megapixels" in ingest()[1].skipped[0].reason
    write_voc(source / "good.xml", [("car", 1, 1, 9, 9)] * 50_001)
    with pytest.raises(UserError, match="limit is 50000"):
        ingest()


def _png_header(width, height):
    chunk = b"IHDR" + width.to_bytes(4) + height.to_bytes(4) + bytes([8, 2, 0, 0, 0])
    return b"\x89PNG\r\n\x1a\n\0\0\0\r" + chunk + zlib.crc32(chunk).to_bytes(4) + b"\0\0\0\0IDAT"


def test_exif_rotation_gives_the_frame_that_a_viewer_shows(source, ingest):
    exif = Image.Exif()
    exif[0x0112] = 6
    file = add(source, "turned", exif=exif)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(file)), int)
    assert np.abs(decode(file.read_bytes()) - shown).mean() < 1

    add(source, "raw", exif=exif)
    write_voc(source / "raw.xml", extra="<size><width>64</width><height>48</height></size>")
    dataset, result = ingest()
    assert [(r.image.width, r.image.height) for r in dataset.records] == [(48, 64)]
    assert "labelled at 64x48" in result.skipped[0].reason


def test_an_image_in_two_splits_is_not_trained_on(source, ingest):
    add(source, "train/a")
    shutil.copy(add(source, "val/b"), add(source, "train/copy"))
    dataset, result = ingest()
    assert [(r.split, r.name) for r in dataset.records] == [("train", "a.jpg"), ("val", "b.jpg")]
    assert "val has the same image" in result.skipped[0].reason


@pytest.mark.parametrize("frames", [1, 6])
def test_made_splits_are_usable_from_the_start_and_hold_as_data_grows(source, ingest, frames):
    placed = {}
    for flights in range(2 if frames == 1 else 1, 4), range(4, 40):
        for flight in flights:
            for earlier in range(flight):
                for frame in range(frames):
                    add(source, f"{earlier}_frame_{frame}" if frames > 1 else f"DJI_{earlier}")
            if flight < 4 or flight == 39:
                dataset = ingest()[0]
                now = {record.name: record.split for record in dataset.records}
                assert placed.items() <= now.items()
                assert set(now.values()) == {"train", "val"}
                placed = now
    choosing, judging = ({r.name for r in f(dataset)} for f in (selection_images, held_out_images))
    assert choosing ^ judging == {name for name, split in placed.items() if split == "val"}
    assert min(len(choosing), len(judging)) >= 2


@pytest.mark.parametrize(
    ("name", "pattern", "rule"),
    [
        ("images/flight {0}/{1}", None, "the subfolder"),
        ("clip{0}_mp4-{1:04}_jpg.rf.{0}a{1}", None, "the video's name"),
        ("clip{0}_frame_{1}", None, "the video's name"),
        ("{1}@site{0}", r"@(site\d+)", "your pattern"),
    ],
)
def test_no_sequence_lands_on_both_sides(source, ingest, name, pattern, rule):
    for flight in range(8):
        for frame in range(3):
            add(source, name.format(flight, frame))
    dataset, result = ingest(group=pattern)
    assert (result.grouped_by, len({record.group for record in dataset.records})) == (rule, 8)
    assert result.splits["val"].images in (3, 6, 9, 12)
    assert result.splits["val"].sharing_group_with_train == 0


def test_given_splits_are_honoured_and_their_overlap_is_counted(source, ingest):
    for name in "train/may/1", "train/may/2", "val/may/3", "val/june/1":
        add(source, name)
    splits = ingest()[1].splits
    assert [splits[split].images for split in splits] == [2, 2, 0]
    assert splits["val"].sharing_group_with_train == 1


def test_a_flight_whose_labels_have_not_come_is_not_learnt_as_background(source, ingest):
    add(source, "may/1")
    add(source, "sea/1", [])
    write_image(source / "june/1.jpg")
    write_image(source / "june/2.jpg")
    dataset, result = ingest()
    assert sorted((r.group, len(r.labels.boxes)) for r in dataset.records) == [
        ("may", 1),
        ("sea", 0),
    ]
    assert result.unlabelled == 2
    add(source, "june/1")
    add(source, "june/2")
    assert (len(ingest()[0].records), ingest()[1].unlabelled) == (4, 0)


def test_a_flight_that_a_coco_export_only_lists_is_unlabelled(source, ingest):
    images = {"may/1.jpg": [("car", 1, 1, 9, 9)], "may/2.jpg": [], "june/1.jpg": []}
    for name in images:
        exports.image(source / name)
    exports.write(source / "all.json", exports.coco_text(images))
    dataset, result = ingest()
    assert ([record.group for record in dataset.records], result.unlabelled) == (["may", "may"], 1)


def test_sources_are_combined_by_class_name(source, tmp_path):
    box = 1, 1, 9, 9
    add(source, "train/a", [("Auto", *box), ("van", *box), ("person", *box), ("blur", *box)])
    exports.labelimg_yolo(tmp_path / "other", {("val", "b"): [("car", *box)]})
    sources, changes = [source, tmp_path / "other"], {"Auto": "car", "van": "car"}
    dataset, _ = ingested(sources, tmp_path / "store", rename=changes, ignore=["blur"])
    assert dataset.classes == ("car", "person", "truck", "bus")
    a, b = (record.labels for record in dataset.records)
    assert (a.classes.tolist(), len(a.ignored), a.undeclared.tolist()) == ([0, 0, 1], 1, [])
    assert (b.classes.tolist(), b.undeclared.tolist()) == ([0], [1])
    with pytest.raises(UserError, match="no class 'boat'"):
        ingested(sources, tmp_path / "store", ignore=["boat"])


def test_every_change_under_one_address_gives_a_new_version(source, ingest, monkeypatch):
    monkeypatch.setattr("dfpn_core.data.listing._SETTLED_NS", 0)

    def version():
        time.sleep(0.02)  # A tick of the file system's clock.
        return ingest()[0].version

    def keeping_size_and_time(file, old, new):
        status = file.stat()
        file.write_bytes(file.read_bytes().replace(old, new))
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))

    add(source, "train/a")
    add(source, "val/b")
    versions = [version(), version()]
    for change in (
        lambda: add(source, "train/c"),
        lambda: keeping_size_and_time(source / "train/a.xml", b">30<", b">31<"),
        lambda: keeping_size_and_time(source / "train/a.jpg", b"JFIF\0\1\1", b"JFIF\0\1\2"),
        (source / "train/c.jpg").unlink,
    ):
        change()
        versions.append(version())
    assert (versions[0], len(set(versions))) == (versions[1], 5)


def test_ingesting_again_mends_lost_shards(source, ingest, tmp_path):
    file, (dataset, _) = add(source, "a"), ingest()
    shutil.rmtree(tmp_path / "store/shards")
    with pytest.raises(UserError, match="Ingest the source again"):
        dataset.shards.read(dataset.records[0].image)
    mended, _ = ingest()
    assert mended.shards.read(mended.records[0].image) == file.read_bytes()


def test_a_later_format_is_refused(source, ingest):
    add(source, "a")
    path = str(ingest()[0].location)
    header = {"dfpn": json.dumps({"format": 99})}
    pq.write_table(pq.read_table(path).replace_schema_metadata(header), path)
    with pytest.raises(UserError, match="format version 99"):
        Dataset.open(Location(path))


def test_a_folder_around_everything_is_no_flight_and_a_second_flight_moves_no_image(
    source, ingest, tmp_path
):
    for number in range(12):
        add(source, f"may/{number}")
    for name in "abc":
        write_image(source / f"may/unlabelled {name}.jpg")
    before, result = ingest()
    assert result.unlabelled == 3
    assert result.version == ingested(source / "may", tmp_path / "other")[1].version
    add(source, "june/a")
    assert {(r.name, r.split) for r in before.records} < {
        (r.name, r.split) for r in ingest()[0].records
    }


def test_a_test_split_without_labels_is_not_background(source, ingest):
    add(source, "train/frame_1")
    add(source, "val/frame_2")
    write_image(source / "test/frame_3.jpg")
    assert (ingest()[1].splits["test"].images, ingest()[1].unlabelled) == (0, 1)
