import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from torchvision.ops import box_convert
from yolox.config import YoloxConfig

from dfpn_core.errors import UserError
from dfpn_core.inference.folding import fold_batch_norm
from dfpn_core.models.build import build_detector
from dfpn_core.models.dfpn.spec import DfpnSpec
from dfpn_core.models.dmffpn.spec import DmffpnSpec
from dfpn_core.models.starts.reading import read_start
from dfpn_core.models.starts.transfer import load_start
from dfpn_core.recipes import load_recipe
from dfpn_core.training.job import run_key
from tests.support import write_image, write_voc
from tests.tiny import TINY_DMFFPN, finish, ingested, tiny_job


def started(settings, classes, path):
    detector = build_detector(settings, len(classes))
    load_start(detector, classes, read_start(path))
    return detector.eval()


def randomise_norms(network):
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.data.uniform_(0.8, 1.2)
            module.bias.data.normal_(std=0.2)
            module.running_mean.normal_(std=0.2)
            module.running_var.uniform_(0.3, 0.5)
    return network.eval()


@pytest.fixture(scope="module")
def yolox_m(tmp_path_factory):
    torch.manual_seed(0)
    network = randomise_norms(YoloxConfig.get_named_config("yolox_m").get_model())
    for layer in *network.head.cls_preds, *network.head.obj_preds:
        layer.bias.data.normal_()
    file = tmp_path_factory.mktemp("yolox") / "yolox_m.pth"
    torch.save({"model": network.state_dict(), "best_ap": np.float64(0.4)}, file)
    return network, file


@pytest.fixture(scope="module")
def resnet18(tmp_path_factory):
    network = randomise_norms(timm.create_model("resnet18"))
    file = tmp_path_factory.mktemp("resnet") / "model.safetensors"
    save_file(network.state_dict(), file)
    return network, file


@pytest.mark.parametrize("scam", [True, False])
@torch.no_grad()
def test_yolox_m_gives_the_same_boxes_and_scores_in_our_network(yolox_m, scam):
    theirs, file = yolox_m
    rgb = torch.randint(256, (2, 3, 96, 128)).float()
    expected = theirs(rgb.flip(1))
    assert (expected[0] - expected[1]).abs().amax(dim=0).min() > 1e-3, "it must see the image"

    ours = started(DfpnSpec(size="m", scam=scam), ["Car", "toothbrush", "person", "van"], file)
    found, close = ours.predict_cells(rgb), {"atol": 1e-4, "rtol": 0}
    boxes = box_convert(expected[..., :4], "cxcywh", "xyxy")
    torch.testing.assert_close(found.boxes, boxes, **close)
    torch.testing.assert_close(found.objectness.sigmoid(), expected[..., 4], **close)
    scores = found.classes.sigmoid()
    torch.testing.assert_close(scores[..., :3], expected[..., 5:][..., [2, 79, 0]], **close)
    assert ours.heads[0].classes.bias[3].sigmoid() == pytest.approx(0.01)


@torch.no_grad()
def test_direct_boxes_become_distributions_with_the_same_means(yolox_m):
    images = torch.randint(256, (2, 3, 96, 128)).float()
    direct, binned = (
        started(DfpnSpec(size="m", box_head=head), ["car"], yolox_m[1]).predict_cells(images)
        for head in ("direct", "distribution")
    )
    torch.testing.assert_close(binned.boxes, direct.boxes, atol=0.2, rtol=0)


def test_yolox_fills_the_top_down_ablation(yolox_m):
    theirs, file = yolox_m
    ours = started(DfpnSpec(size="m", neck="fpn"), ["car"], file)
    assert ours.locs[2].conv.weight.equal(theirs.head.stems[2].conv.weight)


@pytest.mark.parametrize(
    "settings", [DmffpnSpec(backbone="resnet18"), DfpnSpec(size="n", backbone="resnet18")]
)
@torch.no_grad()
def test_a_resnet_gives_timms_features_in_both_detectors(resnet18, settings):
    theirs, file = resnet18
    images = torch.rand(1, 3, 64, 64)
    mean, std = (torch.tensor(theirs.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    found = started(settings, ["car"], file).backbone(255 * images)[-1]
    torch.testing.assert_close(
        found, theirs.forward_features((images - mean) / std), atol=1e-3, rtol=1e-3
    )


def test_a_start_that_does_not_fit_is_refused(yolox_m, resnet18, model, tmp_path):
    torch.save(timm.create_model("resnet34").state_dict(), tmp_path / "deeper.pth")
    for settings, path in [
        (DfpnSpec(size="s"), yolox_m[1]),
        (DfpnSpec(size="n"), resnet18[1]),
        (DmffpnSpec(backbone="resnet34"), resnet18[1]),
        (DmffpnSpec(backbone="resnet18"), tmp_path / "deeper.pth"),
        (DmffpnSpec(backbone="resnet18"), model.path),
    ]:
        with pytest.raises(UserError, match=r"does not fit.*start=null"):
            started(settings, ["car"], path)
    with pytest.raises(UserError, match=r"it has model\.kind=dfpn, model\.size=p, "):
        started(DfpnSpec(size="s"), ["car"], model.path)


@pytest.mark.parametrize("content", [b"", b"<html>", {"a": torch.ones(1)}, [1], {"model": print}])
def test_other_files_are_refused(content, tmp_path):
    file = tmp_path / "weights.pth"
    file.write_bytes(content) if isinstance(content, bytes) else torch.save(content, file)
    with pytest.raises(UserError, match="start=null"):
        read_start(file)


def test_our_own_models_classes_are_matched_by_name(model):
    before = load_file(model.weights_file)  # car, person, truck
    after = started(model.card.recipe.model, ["truck", "boat", "car"], model.path).state_dict()
    for key, tensor in before.items():
        if ".classes." in key:
            assert after[key][[0, 2]].equal(tensor[[2, 0]])
            assert key.endswith("bias") or not after[key][1].equal(tensor[1])
        else:
            assert after[key].equal(tensor)


def test_fine_tuning_remembers_what_the_start_has_seen(model, tmp_path):
    write_image(tmp_path / "new/train/a.jpg")
    write_voc(tmp_path / "new/train/a.xml")
    dataset, _ = ingested(tmp_path / "new", tmp_path / "store")
    tuned = finish(tiny_job(dataset, tmp_path / "run", "steps=1", start=model.path))
    assert {image.stem for image in tuned.seen()} == {"a", *(i.stem for i in model.seen())}


def test_frozen_norms_keep_their_values_and_dmffpn_keeps_its_background(
    dataset, resnet18, tmp_path
):
    theirs, file = resnet18
    recipe = load_recipe("dmffpn-r18", [*TINY_DMFFPN, "freeze_backbone_norm=true"])
    trained = finish(tiny_job(dataset, tmp_path, recipe=recipe, start=file))
    weights = load_file(trained.weights_file)
    for name, tensor in theirs.bn1.state_dict().items():
        assert weights[f"backbone.resnet.bn1.{name}"].equal(tensor)
    assert not weights["backbone.resnet.conv1.weight"].equal(theirs.conv1.weight)

    tuned = started(recipe.model, ["person"], trained.path).state_dict()
    key = "cascade.stage3.classes.weight"
    assert tuned[key].equal(weights[key][[1, 3]])


def test_other_starting_weights_make_another_run(tmp_path):
    file, keys = tmp_path / "start.pth", set()
    for content in b"one", b"two":
        file.write_bytes(content)
        keys.add(run_key("data", load_recipe("dfpn-n"), None, file))
    assert len(keys) == 2


@torch.no_grad()
def test_a_mobilenet_gives_timms_features_also_when_it_is_folded(tmp_path):
    theirs = randomise_norms(timm.create_model(name := "mobilenetv4_conv_small"))
    save_file(theirs.state_dict(), file := tmp_path / "model.safetensors")
    ours = fold_batch_norm(started(DfpnSpec(size="n", backbone=name), ["car"], file))
    images = torch.rand(1, 3, 64, 96)
    mean, deviation = (torch.tensor(theirs.default_cfg[k]).view(3, 1, 1) for k in ("mean", "std"))
    expected = theirs.blocks[:4](theirs.bn1(theirs.conv_stem((images - mean) / deviation)))
    assert (ours.backbone(255 * images)[-1] - expected).norm() < 1e-4 * expected.norm()
