"""Results never replace what is not ours, and one odd file costs no other its result."""

import json
import shutil

import pytest
from PIL import Image

from tests.support import dfpn, write_image

pytestmark = pytest.mark.slow


@pytest.fixture
def photos(scenes, tmp_path):
    return shutil.copytree(scenes / "val", tmp_path / "photos")


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("theirs", "command"),
    [
        ("coco.json", "predict {model} {photos} --out {photos} --format coco"),
        ("visdrone/a.txt", "evaluate --data {scenes} --model {model} --out {photos}"),
        ("model/model.json", "tune --data {scenes} --recipe dfpn-n --out {photos}"),
        ("winner.yaml", "tune --data {scenes} --recipe dfpn-n --out {photos}"),
        ("a.jpg", "stats {scenes} --sheet {photos}/a.jpg"),
        ("a.onnx", "export {model} --out {photos}/a.onnx"),
        ("data.yaml", "pipeline compile --out {photos}/data.yaml"),
    ],
)
def test_a_users_file_is_never_replaced(call, model, scenes, photos, theirs, command):
    (photos / theirs).parent.mkdir(exist_ok=True)
    (photos / theirs).write_text("Weeks of work.")
    before = contents(photos)
    arguments = command.format(model=model.path, photos=photos, scenes=scenes).split()
    assert f"{photos / theirs} is in the way" in call(*arguments, status=2)
    assert contents(photos) == before


def test_a_reused_folder_holds_only_the_new_results_and_the_users_files(
    call, model, photos, tmp_path
):
    first, second, *_ = sorted(photos.glob("*.jpg"))
    out = tmp_path / "out"
    call("predict", model.path, first, "--out", out, "--format=visdrone", "--format=coco")
    (out / "notes.txt").write_text("Mine.")
    (out / "coco.json").write_text("Corrected by hand.")
    call("predict", model.path, second, "--out", out)
    names = {"notes.txt", "coco.json", "detections.json", f"{second.stem}.detections.jpg"}
    assert {file.name for file in contents(out)} == {*names, ".dfpn-predict.json"}
    call("predict", model.path, second, "--out", out, "--format=coco", status=2)


def test_after_a_kill_only_each_images_own_results_are_taken_for_ours(call, model, photos):
    call("predict", model.path, photos, "--out", photos, "--format=coco")
    record = photos / ".dfpn-predict.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"files": None}))
    (photos / "coco.json").write_text("Mine.")
    call("predict", model.path, photos, "--out", photos)
    assert (photos / "coco.json").read_text() == "Mine."
    picture = min(photos.glob("*.detections.jpg"))
    assert "in the way" in call("predict", model.path, picture, "--out", photos, status=2)


def test_results_among_labelled_images_do_not_change_the_data(call, model, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    shutil.move(data / "test", data / "visdrone")
    version = call("ingest", data, "--json")["version"]
    call("predict", model.path, data / "val", "--out", data / "train", "--format=visdrone")
    call("predict", model.path, data / "val", "--out", data)
    for sheet in ("sheet.jpg", "sheet.png") * 2:
        call("stats", data, "--sheet", data / "train" / sheet)
    assert call("ingest", data, "--json")["version"] == version


@pytest.mark.parametrize(
    "command",
    [
        "predict {model} {scenes}/val --out gs://b/x",
        "evaluate --data {scenes} --model {model} --out az://b/x",
        "tune --data {scenes} --out gs://b/x",
        "stats {scenes} --sheet gs://b/x.jpg",
        "export {model} --out s3://b/x.onnx",
        "models pull {model} --out s3://b/x",
        "pipeline compile --out gs://b/x.yaml",
    ],
)
def test_an_address_is_never_taken_for_a_folder(
    call, model, scenes, tmp_path, monkeypatch, command
):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    assert "address" in call(*command.format(model=model.path, scenes=scenes).split(), status=2)
    assert not list(tmp_path.glob("here/*"))


def test_odd_files_cost_the_others_nothing(call, model, scenes, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    for name in "1.jpg", "01.jpg", "2.jfif", f"{'é' * 124}.jpg":
        shutil.copy(scenes / "val/scene-val-0000.jpg", photos / name)
    Image.new("L", (70_000, 2)).save(photos / "strip.png")
    (photos / "raw.DNG").touch()
    with (photos / "huge.tif").open("wb") as sparse:
        sparse.truncate(12 * 2**30)
    formats = "--format=json", "--format=coco", "--format=visdrone"
    said = call("predict", model.path, photos, "--out", tmp_path / "out", *formats, status=2)
    assert all(part in said for part in ("huge.tif: over the limit", "1 .dng"))
    results = json.loads((tmp_path / "out/detections.json").read_text())
    assert (len(results), sum("picture" in one for one in results)) == (6, 5)
    ids = {one["image_id"] for one in json.loads((tmp_path / "out/coco.json").read_text())}
    assert ids >= {"1", "01", 2}


def test_libraries_print_nothing_about_a_flawed_photo(tmp_path):
    photo = write_image(tmp_path / "source/a.jpg")
    photo.write_bytes(photo.read_bytes().replace(b"\xff\xda", b"abc\xff\xda", 1))
    write_image(tmp_path / "source/b.png", icc_profile=b"junk" * 50)
    process = dfpn("ingest", tmp_path / "source", "--unlabelled=background")
    assert process.returncode == 0
    assert not any(word in process.stderr for word in ("Corrupt", "libpng"))
