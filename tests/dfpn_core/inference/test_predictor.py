import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

import dfpn_core
from dfpn_core.data.framing import Framing
from dfpn_core.data.images import decode
from dfpn_core.errors import UserError
from dfpn_core.inference.inputs import open_image
from dfpn_core.inference.predictor import Predictor
from dfpn_core.recipe import DetectionSettings
from tests.support import detections


@pytest.fixture(scope="module")
def predictor(model):
    return dfpn_core.load(model.path)


@pytest.fixture(scope="module")
def file(scenes):
    return scenes / "val/scene-val-0000.jpg"


def test_every_form_of_an_image_gives_the_same_boxes(predictor, file, tmp_path):
    pixels, png = decode(file.read_bytes()), tmp_path / "same.png"
    Image.fromarray(pixels).convert("RGBA").save(png)
    (expected,) = predictor.predict(file, min_score=0.05)
    assert len(expected)
    for form in str(png), png.read_bytes(), pixels, Image.open(png), [png], pixels[None]:
        assert predictor.predict(form, min_score=0.05)[0].to_json() == expected.to_json()


def test_an_image_is_not_changed_by_its_neighbours(predictor, file):
    pixels = decode(file.read_bytes())
    images = [
        pixels[:200, :301],
        pixels[:200, :301][::-1],
        pixels.transpose(1, 0, 2),
        pixels[:1, :1],
    ]
    for image, found in zip(images, predictor.predict(images, min_score=0.05), strict=True):
        (alone,) = predictor.predict(image, min_score=0.05)
        np.testing.assert_allclose(found.boxes[:3], alone.boxes[:3], atol=0.5)
        assert ((found.boxes >= 0) & (found.boxes <= image.shape[1::-1] * 2)).all()


def test_boxes_are_in_the_original_pixels_of_a_scaled_image(model, predictor, file, tmp_path):
    halving = shutil.copytree(model.path, tmp_path / "halving")
    card = json.loads((halving / "model.json").read_text())
    card["framing"] |= {"scale": 0.5, "least_scale": 0.5}
    (halving / "model.json").write_text(json.dumps(card))
    doubled = decode(file.read_bytes()).repeat(2, axis=0).repeat(2, axis=1)
    (found,) = dfpn_core.load(halving).predict(doubled, min_score=0.05)
    np.testing.assert_allclose(found.boxes, 2 * predictor.predict(file, min_score=0.05)[0].boxes)


def test_boxes_of_one_class_overlap_little_and_come_best_first(predictor, file):
    (found,) = predictor.predict(file, min_score=0.05)
    boxes = torch.tensor(found.boxes[found.labels == found.labels[0]])
    assert box_iou(boxes, boxes).fill_diagonal_(0).max() <= 0.7
    assert found.scores.tolist() == sorted(found.scores, reverse=True)


def test_a_16_bit_thermal_image_keeps_its_contrast(tmp_path):
    Image.fromarray(np.array([[7000, 7100, 7255]], np.uint16)).save(tmp_path / "heat.png")
    for form in tmp_path / "heat.png", Image.open(tmp_path / "heat.png"):
        assert open_image(form).picture.tolist() == [[[0] * 3, [100] * 3, [255] * 3]]


@pytest.mark.parametrize(
    "image", [b"text", "missing.jpg", np.zeros((3, 8, 8)), np.zeros((8, 8, 3))]
)
def test_what_is_not_an_image_is_refused(predictor, image):
    with pytest.raises(UserError):
        predictor.predict(image)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", "cut", "damaged"),
        ("model.json", "{", "model.json is missing or damaged"),
        ("model.json", '{"format": 99}', "Upgrade dfpn"),
    ],
)
def test_a_damaged_folder_is_named(model, tmp_path, name, content, message):
    (shutil.copytree(model.path, tmp_path / "copy") / name).write_text(content)
    with pytest.raises(UserError, match=message):
        dfpn_core.load(tmp_path / "copy")


def test_a_result_draws_itself_and_the_default_threshold_is_the_one_chosen_on_val(
    model, predictor, file
):
    (found,) = predictor.predict(file)
    (everything,) = predictor.predict(file, min_score=0.001)
    thresholds = np.array(model.card.min_scores)[everything.labels]
    assert len(found) == len(everything[everything.scores > thresholds].one_an_object()) > 0
    x, y = found.boxes[0, 2:].astype(int).clip(max=(319, 255)).tolist()
    assert found.draw().getpixel((x, y)) != tuple(decode(file.read_bytes())[y, x])


def test_each_class_has_its_threshold_and_an_object_one_class():
    classes, rider = ("car", "van", "person"), [62, 0, 78, 14]
    boxes = [[0, 0, 20, 20], [1, 0, 21, 20], [30, 0, 50, 20], [60, 0, 80, 20], rider]
    offered = detections(boxes, [0.8, 0.7, 0.4, 0.35, 0.3], [1, 0, 1, 0, 2], classes)

    def network(canvases, settings):
        return [offered[offered.scores > settings.min_score]]

    network.pixels_a_batch, network.largest = 0, None
    predictor = Predictor(
        network, classes, Framing(), DetectionSettings(), 0.45, (), (0.3, 0.5, 0.2)
    )
    image = np.zeros((32, 96, 3), np.uint8)
    assert predictor.predict(image)[0].names == ["van", "car", "person"]
    assert predictor.predict(image, min_score=0.38)[0].names == ["van", "van"]
    assert predictor.predict(image, classes=["car"])[0].scores.tolist() == [0.35]
    assert len(next(predictor.predict_for_scoring(lambda _: image, [0]))) == 5
    assert len(predictor.predict(image, min_score=0.001)[0]) == 5
    with pytest.raises(UserError, match="no class 'Car'"):
        predictor.predict(image, classes=["Car"])
