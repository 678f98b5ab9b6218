import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.ops import box_iou, roi_align
from torchvision.ops.poolers import LevelMapper

from dfpn_core.data.batches import Targets
from dfpn_core.inference.folding import fold_batch_norm
from dfpn_core.inference.torch_network import TorchNetwork
from dfpn_core.models.dmffpn import assign
from dfpn_core.models.dmffpn.assign import BACKGROUND, Rule, sample
from dfpn_core.models.dmffpn.cascade import Cascade
from dfpn_core.models.dmffpn.detector import DMFFPN
from dfpn_core.models.dmffpn.neck import STRIDES, DensePyramid
from dfpn_core.models.dmffpn.pooling import RegionPool
from dfpn_core.models.dmffpn.regression import Regression
from dfpn_core.models.dmffpn.rpn import anchor_boxes
from dfpn_core.models.dmffpn.spec import DmffpnSpec
from dfpn_core.recipe import DetectionSettings
from tests.support import batch

NO_BOXES = torch.zeros(0, 4)


def narrow(**changes):
    return DmffpnSpec(backbone="resnet18", pyramid_width=8, head_width=16, **changes)


def pyramid(width=96, height=64, images=1, channels=8):
    return [torch.randn(images, channels, height // s, width // s) for s in STRIDES]


def random_boxes(count, side, longest):
    corners = torch.rand(count, 2) * (side - 2)
    return torch.cat(
        [corners, (corners + 1 + torch.rand(count, 2) ** 2 * longest).clamp(max=side)], 1
    )


@pytest.mark.parametrize("fusion", ["concat", "add"])
@pytest.mark.parametrize("dense_levels", [(), (2,), (3,), (2, 3)])
def test_the_pyramid_follows_the_papers_equations(dense_levels, fusion):
    neck = DensePyramid([8] * 4, narrow(dense_levels=dense_levels, fusion=fusion))
    c = dict(enumerate(pyramid(), start=2))

    def up(x, octaves):
        return functional.interpolate(x, scale_factor=2**octaves, mode="bilinear")

    p = {5: neck.laterals[3](c[5])}
    for i in 4, 3, 2:
        p[i] = neck.laterals[i - 2](c[i]) + up(p[i + 1], 1)
    for i, found in enumerate(neck(list(c.values())), start=2):
        level, parts = neck.fusions[i - 2], [p[i]]
        if i in dense_levels:
            parts += [up(level.dense[j - i - 1](c[j]), j - i) for j in range(i + 1, 6)]
        fused = torch.cat(parts, dim=1) if fusion == "concat" else sum(parts)
        torch.testing.assert_close(found, level.smooth(fused))


def test_anchors_have_their_size_and_place_under_half_precision():
    with torch.autocast("cpu", torch.bfloat16):
        anchors = anchor_boxes(torch.zeros(1, 1, 2, 1001).bfloat16(), stride=4, size_px=16)
    wide, square, tall = anchors.view(2, 1001, 3, 4)[1, 1000]
    assert square.tolist() == [3994, -2, 4010, 14]
    assert (wide[2:] - wide[:2]).tolist() == pytest.approx([22.627, 11.314], abs=1e-3)
    assert (tall[2:] - tall[:2]).tolist() == pytest.approx([11.314, 22.627], abs=1e-3)


@given(st.integers(0, 10**6), st.integers(1, 7))
def test_pooling_and_its_gradient_equal_torchvisions_roi_align(seed, size):
    torch.manual_seed(seed)
    maps = [map_.requires_grad_() for map_ in pyramid(768, 640, images=3, channels=2)]
    regions = [random_boxes(20, 640, 900), NO_BOXES, random_boxes(5, 640, 20)]
    levels = LevelMapper(k_min=2, k_max=5)(regions)
    by_level = [
        roi_align(m, regions, size, 1 / s, 2, True) for m, s in zip(maps, STRIDES, strict=True)
    ]
    expected = torch.stack(by_level)[levels, range(25)].permute(0, 2, 3, 1).flatten(1)
    found = RegionPool(maps, size)(regions)
    torch.testing.assert_close(found, expected, atol=2e-4, rtol=0)
    gradients = [torch.autograd.grad(pooled.sum(), maps) for pooled in (found, expected)]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=0)


@given(st.integers(0, 10**6), st.integers(1, 20))
def test_matching_in_pieces_equals_torchvisions_matcher(seed, count):
    torch.manual_seed(seed)
    anchors, boxes = anchor_boxes(torch.zeros(1, 1, 16, 16), 4, 16), random_boxes(count, 64, 30)
    expected = Matcher(0.7, 0.3, allow_low_quality_matches=True)(box_iou(boxes, anchors))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(assign, "_PAIRS_AT_ONCE", 3 * len(anchors))
        targets = Targets(boxes, torch.arange(count), NO_BOXES, None, torch.Generator())
        drawn = sample(anchors, targets, Rule(0.7, 0.3, 0.5, best_is_positive=True), size=10**4)
    found = torch.full_like(expected, Matcher.BETWEEN_THRESHOLDS)
    found[drawn.chosen] = drawn.labels
    assert found.equal(expected)


@given(st.integers(0, 10**6))
def test_deltas_are_torchvisions(seed):
    torch.manual_seed(seed)
    ours, theirs = Regression(10, 5, narrow()), BoxCoder((10, 10, 5, 5))
    boxes, truth, deltas = random_boxes(9, 64, 30), random_boxes(9, 64, 30), 20 * torch.randn(9, 4)
    close = {"atol": 1e-3, "rtol": 1e-4}
    torch.testing.assert_close(
        ours.deltas(boxes, truth), theirs.encode_single(truth, boxes), **close
    )
    torch.testing.assert_close(
        ours.apply(deltas, boxes), theirs.decode_single(deltas, boxes), **close
    )


def test_a_sample_keeps_its_share_and_takes_no_negative_from_an_ignored_region():
    on_object, in_region, elsewhere = [0, 0, 9, 9], [20, 0, 29, 9], [60, 0, 69, 9]
    candidates = torch.tensor([on_object] * 50 + [in_region] * 50 + [elsewhere] * 50).float()
    targets = Targets(
        candidates[:1], torch.tensor([3]), torch.tensor([[0.0, 0, 40, 40]]), None, torch.Generator()
    )
    drawn = sample(candidates, targets, Rule(0.5, 0.5, 0.25), size=16)
    assert drawn.labels.tolist() == [3] * 4 + [BACKGROUND] * 12
    assert candidates[drawn.chosen].tolist() == [on_object] * 4 + [elsewhere] * 12


@pytest.mark.parametrize(
    ("box_loss", "expected"),
    # The object lies a fifth of the region to the right: a delta of 2, and an IoU of 80 / 120.
    [("smooth_l1", 2 - 0.5), ("giou", 5 * (1 - 2 / 3))],
)
def test_a_stages_losses_worked_by_hand(box_loss, expected):
    cascade = Cascade(1, narrow(box_loss=box_loss, sampled_regions=8))
    for parameter in cascade.parameters():
        parameter.data.zero_()
    regions = torch.tensor([[0.0, 0, 10, 10], [50, 0, 60, 10]])
    truth = torch.tensor([[2.0, 0, 12, 10]]), torch.tensor([0]), NO_BOXES, torch.tensor([False])
    targets = Targets(*truth, torch.Generator())
    losses = cascade.losses(RegionPool(pyramid(), 7), [regions], [targets], 64, 96)
    # The sample is the near region, the object itself, and the far region as background.
    assert losses["box_1"].item() == pytest.approx(expected / 3)
    assert losses["class_1"].item() == pytest.approx(np.log(2))
    assert losses["box_3"].item() == pytest.approx(0, abs=1e-6)  # An IoU of 2/3 is too poor there.


def test_every_loss_has_a_part_in_an_image_with_objects():
    torch.manual_seed(0)
    objects = batch(torch.rand(1, 3, 96, 96) * 255, [(9, 8, 40, 41)], undeclared=(False, False))
    sums = DMFFPN(narrow(), classes=2)(objects).sums
    assert len(sums) == 8
    assert all(loss > 0 for loss in sums.values()), sums


def test_scores_are_the_stages_mean_and_boxes_the_last_stages():
    cascade = Cascade(1, narrow())
    for stage, chance in zip(cascade.stages, [0.2, 0.5, 0.8], strict=True):
        stage.classes.weight.data.zero_()
        stage.box.weight.data.zero_()
        stage.classes.bias.data = torch.tensor([chance, 1 - chance]).log()
        stage.box.bias.data = torch.tensor([6.0, 0, 0, 0])
    regions = [torch.tensor([[0.0, 0, 10, 10]])]
    ((boxes, scores),) = cascade.predict(RegionPool(pyramid(), 7), regions, 64, 96)
    assert scores.item() == pytest.approx(0.5)
    assert boxes[0].tolist() == pytest.approx([6 + 3 + 2, 0, 21, 10])


@pytest.mark.parametrize("box_loss", ["smooth_l1", "giou"])
@pytest.mark.parametrize("content", ["empty", "all ignored", "900 objects", "huge and tiny"])
def test_every_parameter_gets_a_finite_gradient(content, box_loss):
    torch.manual_seed(0)
    labels = {
        "empty": {},
        "all ignored": {"ignored": [(-99, -99, 999, 999)]},
        "900 objects": {"boxes": random_boxes(900, 160, 12).tolist()},
        "huge and tiny": {"boxes": [(0, 0, 160, 160), (9, 9, 10, 10)]},
    }[content]
    network = DMFFPN(narrow(box_loss=box_loss, train_proposals=200), classes=2)
    losses = network(batch(torch.rand(1, 3, 160, 160) * 255, **labels, undeclared=(False, False)))
    total = sum(losses.sums.values()).sum()
    total.backward()
    assert (total == 0) == (content == "all ignored")
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())


def test_folding_batch_norm_keeps_a_resnets_function():
    torch.manual_seed(0)
    network, images = DMFFPN(narrow(), classes=2), torch.rand(2, 3, 64, 64) * 255
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.weight.data.uniform_(0.5, 1)
            module.running_mean.normal_(std=0.1)
    folded = fold_batch_norm(network)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    expected = network.eval().backbone(images)
    torch.testing.assert_close(folded.backbone(images), expected, atol=1e-4, rtol=1e-4)
    canvases = images.permute(0, 2, 3, 1).byte().numpy()
    found = TorchNetwork(network, ("a", "b"), "fp32")(canvases, DetectionSettings(max_detections=5))
    assert list(map(len, found)) == [5, 5]


def test_a_class_that_the_source_does_not_label_gives_no_loss():
    torch.manual_seed(0)
    network, images = DMFFPN(narrow(), classes=2), torch.rand(1, 3, 96, 96) * 255
    losses = network(batch(images, [(8, 8, 40, 40)], undeclared=(False, True)))
    sum(losses.sums.values()).sum().backward()
    for layer in network.classifiers():
        assert layer.weight.grad.any(dim=1).tolist() == [True, False, True]
        layer.bias.data[1] = 30  # Every region now looks like the unlabelled class.
    assert network(batch(images, undeclared=(False, True))).sums["class_1"] < 1e-6
    assert network(batch(images, undeclared=(False, False))).sums["class_1"] > 20
