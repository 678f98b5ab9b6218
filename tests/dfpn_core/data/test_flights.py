"""Which images belong together, which have yet to be labelled, and where each is placed."""

import itertools
import json
import shutil
from collections import Counter, defaultdict
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from dfpn_core.data.ingest.placing import place
from dfpn_core.data.migration import earlier_version
from dfpn_core.data.splits import held_out_images, selection_images
from dfpn_core.errors import UserError
from tests import real_sets
from tests.dfpn_core.data import exports
from tests.support import record, write_image, write_voc
from tests.tiny import ingested

CAR = "car", 1, 1, 9, 9


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def ingest(source, tmp_path):
    return lambda **options: ingested(source, tmp_path / "store", **options)


def add(source, *names, objects=(CAR,), **options):
    for name in names:
        write_voc(source / f"{name}.xml", objects)
        write_image(source / f"{name}.jpg", **options)


def flights_of(dataset):
    flights = defaultdict(set)
    for one in dataset.records:
        flights[one.flight].add(one.stem)
    return sorted(map(sorted, flights.values()))


@pytest.mark.parametrize(
    "name",
    [
        "DJI_{flight:04}-{frame:04}",
        "{word}{frame}",
        "1_{flight}0_60_0_{flight}{frame:04}",
        "DJI_{flight:04}_{x}_{y}",
        "P{flight:04}__1024__{x}___{y}",
        "{word}_x{x}_y{y}",
        "{word} tile_{frame}",
        "DJI_2024051{flight}10{frame:02}00_{frame:04}_W",
        "000000{flight}_0{frame}999_d_00000{flight}{frame}",
    ],
)
def test_flights_and_photos_are_found_in_names(source, ingest, name):
    flights = [
        [
            name.format(flight=flight, word=word, frame=n, x=n // 2 * 640, y=n % 2 * 640)
            for n in range(6)
        ]
        for flight, word in enumerate(["MOS", "harbour", "north field"], 1)
    ]
    for flight in flights:
        add(source, *flight)
    dataset, result = ingest()
    assert (flights_of(dataset), result.flights_known) == (sorted(map(sorted, flights)), True)


def test_flights_are_found_by_the_cameras_clock(source, ingest):
    for number, time in enumerate(["09:00:00", "09:00:05", "09:08:00", "09:30:00", "09:30:02"]):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2026:05:17 {time}"
        add(source, f"DJI_{number}", exif=exif)
    for _ in "read", "remembered":
        (source / "notes.md").touch()
        assert flights_of(ingest()[0]) == [["DJI_0", "DJI_1", "DJI_2"], ["DJI_3", "DJI_4"]]


@pytest.mark.parametrize("name", ["DJI_{:04}", "{:05}", "MOS{}", "{:02}-e9c{:x}"])
def test_unknown_flights_are_said_to_be_and_are_split_in_blocks(source, ingest, name):
    add(source, *(name.format(n, n * 7919) for n in range(100)))
    dataset, result = ingest()
    val = result.splits["val"]
    assert ("unknown" in result.grouped_by, result.flights_known) == (True, False)
    assert (val.images, val.sharing_group_with_train) == (20, 20)
    order = [name.format(n, n * 7919) for n in range(100)]
    splits = {one.stem: one.split for one in dataset.records}
    assert all(len({splits[stem] for stem in order[n : n + 5]}) == 1 for n in range(0, 100, 5))


def test_names_that_tell_only_their_split_do_not_pass_for_flights(source, ingest):
    add(source, *(f"{split}/{split}_{n}" for split in ("train", "val") for n in range(6)))
    assert ingest()[1].splits["val"].sharing_group_with_train == 6


def test_real_sets_show_their_flights(real_data, tmp_path):
    val = ingested(real_data / "hit-uav", tmp_path)[1].splits["val"]
    assert val.sharing_group_with_train > 0.9 * val.images
    videos = {one.group for one in ingested(real_data / "cars/minsk", tmp_path)[0].records}
    assert videos == {"DJI-00760", "DJI_0005", "DJI_0013", "DJI_0762"}

    folder = real_sets.visdrone(real_data, tmp_path / "yolo", ["val"]) / "VisDrone2019-DET-val"
    for labels in (folder / "annotations").rename(folder / "labels").iterdir():
        labels.write_text("0 0.5 0.5 0.1 0.1")
    assert len(flights_of(ingested(folder, tmp_path)[0])) == 76


@pytest.mark.parametrize("layout", ["{site}/{n}", "train/{site}/{n}"])
def test_with_few_flights_val_is_the_end_of_each(source, ingest, layout):
    sizes = {"campus": 15, "minsk": 10, "munich": 10}
    add(source, *(layout.format(site=s, n=f"{s}{n}") for s in sizes for n in range(sizes[s])))
    dataset, _ = ingest()
    ends = {"campus12", "campus13", "campus14", "minsk8", "minsk9", "munich8", "munich9"}
    assert {one.stem for one in dataset.split("val")} == ends
    for part in selection_images, held_out_images:
        assert {one.stem.rstrip("0123456789") for one in part(dataset)} == sizes.keys()


def test_every_site_of_cars_is_learnt_and_judged(real_data, tmp_path):
    dataset, result = ingested(real_data / "cars", tmp_path)
    counts = Counter((one.source, one.split) for one in dataset.records)
    assert result.sources == ["campus", "minsk", "munich"]
    for site in result.sources:
        assert 0.15 < counts[site, "val"] / (counts[site, "val"] + counts[site, "train"]) < 0.25
    assert held_out_images(dataset) == dataset.split("test")


@pytest.mark.parametrize("together", [True, False])
def test_a_site_without_a_test_split_is_judged_beside_one_with(source, tmp_path, together):
    add(source / "a", *(f"{split}/{n}" for split in ("train", "val", "test") for n in range(3)))
    add(source / "b", *map(str, range(20)))
    dataset, _ = ingested(source if together else [source / "a", source / "b"], tmp_path / "store")
    assert Counter((one.source, one.split) for one in held_out_images(dataset)) == {
        ("a", "test"): 3,
        ("b", "val"): 2,
    }
    assert Counter(one.source for one in selection_images(dataset)) == {"a": 3, "b": 2}


def frames(sizes, split="train"):
    return [
        replace(record([CAR[1:]], name=f"{flight}-{n}.jpg", group=str(flight)), split=split)
        for flight, size in enumerate(sizes)
        for n in range(size)
    ]


@given(st.lists(st.integers(4, 9), min_size=5, max_size=30))
def test_the_halves_of_val_keep_flights_whole(sizes):
    placed, _ = place(frames(sizes, "val"), {})
    assert len({(one.group, one.judges) for one in placed}) == len(sizes)
    assert 0.3 <= sum(one.judges for one in placed) / len(placed) <= 0.7


@given(st.lists(st.integers(5, 60), min_size=1, max_size=20), st.randoms(use_true_random=False))
def test_val_is_about_a_fifth_and_nothing_moves_as_data_grows(sizes, random):
    everything = frames(sizes)
    whole, _ = place(everything, {})
    assert 0.07 < sum(one.split == "val" for one in whole) / len(whole) < 0.34
    before, places = place(random.sample(everything, len(everything) // 2), {})
    after, _ = place(everything, places)
    roles = [{(one.name, one.split, one.judges) for one in some} for some in (before, after)]
    assert roles[0] <= roles[1]


def test_a_source_that_moves_and_grows_keeps_its_splits(source, ingest, tmp_path):
    add(source, *map(str, range(20)))
    before = {(one.name, one.split, one.judges) for one in ingest()[0].records}
    add(source, *map(str, range(20, 50)))
    after, _ = ingested(shutil.move(source, tmp_path / "moved"), tmp_path / "store")
    assert before < {(one.name, one.split, one.judges) for one in after.records}


def test_splits_of_dataset_format_2_do_not_move(source, ingest, tmp_path):
    """The store is rewritten as format 2 had it, with splits that today's rule would not make."""
    add(source, *map(str, range(30)))
    (dataset, result), store = ingest(), tmp_path / "store"
    old = {one.name: "val" if int(one.stem) % 4 == 1 else "train" for one in dataset.records}
    table = pq.read_table(str(dataset.location)).drop_columns(["source", "judges", "split"])
    table = table.append_column("split", pa.array(old.values()))
    header = {"format": 2, "classes": ["car"], "class_ids": [1]}
    records = [replace(one, split=old[one.name]) for one in dataset.records]
    header["version"] = version = earlier_version(header, records)
    table = table.replace_schema_metadata({"dfpn": json.dumps(header)})
    pq.write_table(table, store / f"versions/{version}.parquet")
    summary = result.model_dump(mode="json", exclude={"sources"}) | {"version": version}
    (record,) = store.glob("sources/*.json")
    record.write_text(json.dumps({"fingerprint": None, "result": summary}))
    shutil.rmtree(store / "places")
    add(source, "30")
    assert old.items() < {one.name: one.split for one in ingest()[0].records}.items()


@pytest.mark.parametrize(
    ("labelled", "rule", "kept"),
    [(1, "auto", 1), (17, "auto", 17), (19, "auto", 20), (1, "background", 20), (19, "skip", 19)],
)
def test_images_without_labels_are_background_only_if_rare(source, ingest, labelled, rule, kept):
    add(source, "june/a", *(f"may/{n}" for n in range(labelled)))
    for number in range(labelled, 20):
        write_image(source / f"may/{number}.jpg")
    dataset, result = ingest(unlabelled=rule)
    assert (len(dataset.records) - 1, result.unlabelled) == (kept, 20 - kept)


@pytest.mark.parametrize("listed", [range(0, 30, 10), range(29)])
def test_an_image_that_a_coco_file_does_not_list_is_not_in_the_set(source, ingest, listed):
    for number in range(30):
        exports.image(source / f"clip_frame_{number}.jpg")
    images = {f"clip_frame_{number}.jpg": [CAR] for number in listed}
    exports.write(source / "all.json", exports.coco_text(images))
    dataset, result = ingest()
    assert ({one.name for one in dataset.records}, result.unlabelled) == (
        set(images),
        30 - len(images),
    )


@pytest.mark.parametrize("form", ["voc", "yolo", "coco", "bare"])
def test_a_source_of_empty_images_is_background_for_every_class(source, tmp_path, form):
    add(source / "cars", *map(str, range(10)))
    names = [f"clip_frame_{number}" for number in range(10)]
    for name in names:
        exports.image(source / f"empty/{name}.jpg")
        if form == "voc":
            write_voc(source / f"empty/{name}.xml", [])
        elif form == "yolo":
            exports.write(source / f"empty/{name}.txt", "")
    if form == "coco":
        listed = json.loads(exports.coco_text({f"{name}.jpg": [] for name in names}))
        exports.write(source / "empty/all.json", json.dumps(listed | {"categories": []}))
    write_image(source / "cars/june/1.jpg")
    dataset, _ = ingested(
        [source / "cars", source / "empty"],
        tmp_path / "store",
        background="/empty/" if form == "bare" else None,
    )
    assert len(dataset.records) == 20
    empty = [one for one in dataset.records if one.source == "empty"]
    assert (len(empty), sum(len(one.labels.undeclared) for one in empty)) == (10, 0)
    assert any(one.judges for one in empty)


def test_identical_images_count_once_with_the_labels_of_both_sources(source, tmp_path):
    exports.labelimg_yolo(source / "vehicles", {("train", "a"): [CAR]})
    (image,) = source.rglob("*.jpg")
    for name in "a", "a (copy)":
        write_voc(source / f"people/{name}.xml", [("person", 2, 2, 5, 5)])
        shutil.copy(image, source / f"people/{name}.jpg")
    dataset, result = ingested([source / "vehicles", source / "people"], tmp_path / "store")
    (only,) = dataset.records
    assert sorted(dataset.classes[label] for label in only.labels.classes) == ["car", "person"]
    assert len(result.skipped) == 2


def test_alternative_lists_are_not_merged(source, ingest):
    exports.labelimg_yolo(source, {("all", stem): [CAR] for stem in "abcd"})
    for name, stems in {"train": "ab", "val": "c", "test": "d", "test1": "a"}.items():
        exports.write(source / f"{name}.txt", "".join(f"{stem}.jpg\n" for stem in stems))
    dataset, result = ingest()
    assert [one.stem for one in dataset.split("test")] == ["d"]
    assert "not test1.txt" in " ".join(result.notes)
    (source / "test.txt").rename(source / "test2.txt")
    with pytest.raises(UserError, match="two ways to choose test"):
        ingest()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("images/{split}/a", "images/{split}/b"),
        ("a_{split}", "b_{split}"),
        ("a/{split}", "b/{split}"),
        ("{split}", "b"),
    ],
)
def test_a_site_is_judged_however_the_folders_lie(source, ingest, first, second):
    for layout, splits in (first, ("train", "val", "test")), (second, ("train", "val")):
        add(source, *(f"{layout.format(split=s)}/{s[0]}{n}" for s in splits for n in range(10)))
    dataset, result = ingest()
    assert len(result.sources) == 2
    assert {one.split for one in held_out_images(dataset) if one.source == "b"} == {"val"}


@pytest.mark.parametrize("split", ["val", "test"])
def test_a_few_images_for_val_or_test_add_to_those_that_judge(source, ingest, split):
    add(source, *(f"train/{n}" for n in range(60)))
    before = {one.name for one in held_out_images(ingest()[0])}
    add(source, f"{split}/a", f"{split}/b")
    assert before < {one.name for one in held_out_images(ingest()[0])}


@pytest.mark.parametrize(
    "name", ["{n:07x}e-frame_{n:04}", "clip_frame_{n}_x0_y0", "{n}_frame_30", "20240517_{n:06}"]
)
def test_one_flight_is_not_taken_for_many(source, ingest, name):
    add(source, *(name.format(n=n) for n in range(50, 70)))
    assert ingest()[1].splits["val"].sharing_group_with_train >= 3


def test_augmented_copies_stay_together_where_a_flight_is_cut(source, ingest):
    add(source, *(f"clip_mp4-{n}_jpg.rf.{copy}" for n in range(11) for copy in "abc"))
    assert (
        len({(one.name.partition("_jpg")[0], one.split, one.judges) for one in ingest()[0].records})
        == 11
    )


def test_a_copy_in_a_later_split_gets_the_fuller_labels(source, ingest):
    add(source, "train/a", objects=[CAR] * 3)
    add(source, "test/b", objects=[])
    shutil.copy(source / "train/a.jpg", source / "test/b.jpg")
    assert [(one.split, len(one.labels.boxes)) for one in ingest()[0].records] == [("test", 3)]


def test_each_site_in_a_folder_has_its_own_list_of_classes(source, ingest):
    for site, names in {"a": "car", "b": "car\nperson"}.items():
        exports.write(source / site / "classes.txt", names)
        exports.write(source / site / "train/1.txt", "0 0.5 0.5 0.2 0.2")
        write_image(source / site / "train/1.jpg")
    assert {r.source: r.labels.undeclared.tolist() for r in ingest()[0].records} == {
        "a": [1],
        "b": [],
    }


def test_of_formats_that_agree_the_one_with_the_splits_is_read(source, ingest):
    labels = {(split, split[:2]): [CAR] for split in ("train", "val", "test")}
    exports.voc(source, labels)
    exports.write(
        source / "all.json", exports.coco_text({f"{stem}.jpg": [CAR] for _, stem in labels})
    )
    assert [(one.split, one.stem) for one in ingest()[0].records] == sorted(labels)


def test_splits_stay_when_their_record_is_lost(source, ingest, tmp_path):
    for last in 12, 25, 40:
        add(source, *map(str, range(last)))
        before = {one.name: (one.split, one.judges) for one in ingest()[0].records}
    shutil.rmtree(tmp_path / "store/places")
    add(source, "40")
    assert before.items() < {r.name: (r.split, r.judges) for r in ingest()[0].records}.items()


@pytest.mark.parametrize("tile", ["{x}_{y}_{right}_{bottom}", "x{x}_y{y}"])
def test_a_photos_tiles_stay_together(source, ingest, tile):
    for photo, x, y in itertools.product(range(6), (0, 50, 100), (0, 40)):
        add(source, f"survey_{photo:04}_" + tile.format(x=x, y=y, right=x + 64, bottom=y + 48))
    dataset, _ = ingest()
    photos = [{r.name[:11] for r in dataset.split(split)} for split in ("train", "val")]
    assert all(photos)
    assert photos[0].isdisjoint(photos[1])


@pytest.mark.parametrize("name", "abcdefgh")
def test_a_flight_that_is_much_of_a_source_is_cut_and_not_held_out_whole(name):
    sizes = dict.fromkeys("abcdefgh", 9) | {name: 30}
    records = [
        record([CAR[1:]], name=f"{flight}{n}.jpg", group=flight)
        for flight, size in sizes.items()
        for n in range(size)
    ]
    placed, _ = place(records, {})
    assert Counter(one.split for one in placed if one.group == name) == {"train": 24, "val": 6}


def test_a_test_split_without_objects_does_not_judge():
    def split(name, boxes):
        return [replace(record(boxes, name=f"{name}{n}.jpg"), split=name) for n in range(30)]

    placed, _ = place(
        [*split("train", [CAR[1:]]), *split("val", [CAR[1:]]), *split("test", [])], {}
    )
    assert Counter(one.split for one in placed if one.judges) == {"val": 15}
