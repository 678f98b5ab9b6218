"""The large recipes take real steps, and both detectors can overfit."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from yolox.config import YoloxConfig

from dfpn_core.data.formats import visdrone
from dfpn_core.data.scenes import write_scenes
from dfpn_core.models.folder import ModelFolder
from tests.support import dfpn_json, sets, write_voc

CROP_PX = 160


@pytest.fixture(scope="module")
def starts(tmp_path_factory):
    """Random weights in the published files' forms, so that no large download is needed."""
    folder = tmp_path_factory.mktemp("starts")
    yolox = YoloxConfig.get_named_config("yolox_m").get_model()
    torch.save({"model": yolox.state_dict()}, folder / "yolox_m.pth")
    torch.save(timm.create_model("resnet101").state_dict(), folder / "resnet101.pth")
    return folder


@pytest.mark.parametrize(
    ("recipe", "start"),
    [
        ("dfpn-paper-visdrone", "yolox_m.pth"),
        ("dfpn-paper-uavdt", "yolox_m.pth"),
        ("dmffpn-paper", "resnet101.pth"),
        ("dfpn-m", "yolox_m.pth"),
        ("dmffpn-r50", None),
    ],
)
def test_a_full_size_recipe_steps_saves_loads_and_predicts(real_data, starts, recipe, start):
    data, steps = real_data / "visdrone-sample", 5 if "paper" in recipe else 2
    settings = sets(f"steps={steps}", *([f"start={starts / start}"] if start else []))
    trained = dfpn_json("train", "--data", data, "--recipe", recipe, *settings)
    losses = [loss for _, loss in ModelFolder(Path(trained["model"])).curves()["loss"]]
    print(recipe, losses)
    assert len(losses) == steps
    assert all(0 < loss < math.inf for loss in losses)
    photos = data / "VisDrone2019-DET-test-dev/images"
    (result,) = dfpn_json("predict", trained["model"], photos, "--min-score", 0)
    assert result["detections"]


@pytest.fixture(scope="module")
def four_crops(real_data, tmp_path_factory):
    """Four crops to train on, each around a photo's first object, and a fifth as val."""
    folder, photos = tmp_path_factory.mktemp("crops"), real_data / "visdrone-sample"
    labels = sorted(photos.glob("*-val/annotations/*.txt"))[::3]
    for split, file in zip(["train"] * 4 + ["val"], labels, strict=True):
        table = np.loadtxt(file, int, delimiter=",", usecols=range(6)).tolist()
        rows = [((x, y, x + w, y + h), kind) for x, y, w, h, _, kind in table if 1 <= kind <= 10]
        photo = Image.open(file.parent.parent / f"images/{file.stem}.jpg")
        middle = torch.tensor(rows[0][0]).view(2, 2).sum(dim=0) // 2
        corner = (middle - CROP_PX // 2).clamp(min=0).minimum(torch.tensor(photo.size) - CROP_PX)
        objects = []
        for corners, category in rows:
            box = torch.tensor(corners).view(2, 2) - corner
            shown = box.clamp(0, CROP_PX)
            if shown.diff(dim=0).prod() >= box.diff(dim=0).prod() / 2:
                objects.append((visdrone.CLASSES[category - 1], *shown.flatten().tolist()))
        annotation = write_voc(folder / f"{split}/{file.stem}.xml", objects)
        photo.crop([*corner.tolist(), *(corner + CROP_PX).tolist()]).save(
            annotation.with_suffix(".png")
        )
    return folder


@pytest.mark.parametrize("recipe", ["dfpn-n", "dmffpn-r18"])
def test_a_detector_overfits_four_crops(four_crops, recipe):
    plain = f"input.min_size_px={CROP_PX}", f"input.max_size_px={CROP_PX}", "input.zoom=[1,1]"
    even = "input.flip=0", "input.near_object=0", "colour={}", "validation.keep=last"
    settings = sets(*plain, *even, "batch=4", "steps=400")
    model = dfpn_json("train", "--data", four_crops, "--recipe", recipe, *settings)["model"]
    scores = dfpn_json("evaluate", "--data", four_crops, "--split", "train", "--model", model)
    print(recipe, scores["metrics"], dfpn_json("ingest", four_crops)["splits"]["train"])
    assert scores["images"] == 4
    assert scores["metrics"]["AP50"] > 0.9


def test_large_objects_in_20_megapixel_photos(tmp_path):
    """The generated scenes, enlarged 16 times: 5120x4096, with objects of 150 to 850 px."""
    write_scenes(tmp_path / "data", {"train": 24, "val": 4})
    for file in tmp_path.glob("data/*/*.xml"):
        file.write_text(re.sub(r">(\d+)<", lambda n: f">{16 * int(n[1])}<", file.read_text()))
        photo = Image.open(file.with_suffix(".jpg"))
        photo.resize((16 * photo.width, 16 * photo.height)).save(file.with_suffix(".jpg"))
    options = "--data", tmp_path / "data", "--recipe", "dfpn-n", *sets("steps=400", "batch=8")
    trained = dfpn_json("train", *options)
    print(ModelFolder(Path(trained["model"])).card.framing, trained["metrics"])
    assert trained["metrics"]["AP50"] > 0.5
