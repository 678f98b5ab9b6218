import csv
import zipfile
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.ops import box_iou, nms, roi_align
from torchvision.ops.poolers import LevelMapper

from dfpn_core.boxes import wasserstein_distance
from dfpn_core.inference.folding import fold_batch_norm
from dfpn_core.inference.torch_network import TorchNetwork
from dfpn_core.models.dmffpn import assign
from dfpn_core.models.dmffpn.assign import Thresholds, match_by_distance, match_by_iou
from dfpn_core.models.dmffpn.cascade import Cascade
from dfpn_core.models.dmffpn.detector import DMFFPN
from dfpn_core.models.dmffpn.neck import STRIDES, DensePyramid
from dfpn_core.models.dmffpn.pooling import RegionPool
from dfpn_core.models.dmffpn.regression import Regression
from dfpn_core.models.dmffpn.rpn import RPN, Regions, anchor_boxes
from dfpn_core.models.dmffpn.spec import DmffpnSpec
from dfpn_core.models.dmffpn.targets import BACKGROUND, Targets, sample
from dfpn_core.recipe import DetectionSettings
from dfpn_core.recipes import load_recipe
from tests.host_waits import host_waits
from tests.support import batch


def narrow(**changes):
    return DmffpnSpec(backbone="resnet18", pyramid_width=8, head_width=16, **changes)


def pyramid(width=96, height=64, images=1, channels=8):
    return [torch.randn(images, channels, height // s, width // s) for s in STRIDES]


def targets_of(boxes, classes=None, **more):
    return Targets.of(batch(None, torch.as_tensor(boxes).tolist(), classes, **more))


def all_real(*boxes):
    return Regions(torch.tensor([boxes]).float(), torch.ones(1, len(boxes), dtype=torch.bool))


def zeroed(network):
    for parameter in network.parameters():
        parameter.data.zero_()
    return network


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
    regions = [random_boxes(8, 640, longest) for longest in (900, 200, 20)]
    levels = LevelMapper(k_min=2, k_max=5)(regions)
    by_level = [
        roi_align(m, regions, size, 1 / s, 2, True) for m, s in zip(maps, STRIDES, strict=True)
    ]
    expected = torch.stack(by_level)[levels, range(24)].permute(0, 2, 3, 1).flatten(1)
    found = RegionPool(maps, size)(torch.stack(regions)).flatten(0, 1)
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
        match = match_by_iou(anchors[None], targets_of(boxes), Thresholds(0.7, 0.3, True))
    others = torch.where(match.negative, Matcher.BELOW_LOW_THRESHOLD, Matcher.BETWEEN_THRESHOLDS)
    (found,) = match.objects.where(match.positive, others)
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
    targets = targets_of([on_object], [3], ignored=[(0, 0, 40, 40)])
    match = match_by_iou(candidates[None], targets, Thresholds(0.5, 0.5))
    drawn = sample(candidates[None], match, targets, 16, 0.25, 0)
    assert drawn.labels.tolist() == [[3] * 4 + [BACKGROUND] * 12]
    assert drawn.candidates.tolist() == [[on_object] * 4 + [elsewhere] * 12]


def anchors_of(width, height, **changes):
    return zeroed(RPN(narrow(**changes)))(pyramid(width, height))


@given(st.integers(0, 10**6))
def test_a_lone_object_gets_the_three_nearest_of_all_anchors(seed):
    torch.manual_seed(seed)
    anchors, box = anchors_of(256, 192), random_boxes(1, 192, 150)
    match = match_by_distance(anchors.boxes, anchors.levels, targets_of(box))
    distances = wasserstein_distance(anchors.boxes, box)
    taken = distances[match.positive[0]].sort().values
    torch.testing.assert_close(taken, distances.topk(3, largest=False).values)
    poor = box_iou(anchors.boxes, box)[:, 0] < 0.5
    assert match.negative[0, poor].equal(~match.positive[0, poor])


def test_five_objects_on_one_spot_each_get_an_anchor_in_their_own_image():
    anchors = anchors_of(64, 64)
    targets = targets_of([(30, 30, 33, 33)] * 5 + [(2, 2, 9, 9)], owners=[0] * 5 + [1])
    objects, positive, _ = match_by_distance(anchors.boxes, anchors.levels, targets)
    assert objects[0, positive[0]].unique().tolist() == [0, 1, 2, 3, 4]
    assert (objects[1, positive[1]].tolist(), anchors.boxes[positive[1]].max() < 20) == (
        [0] * 3,
        True,
    )


@pytest.mark.parametrize("every", [40, pytest.param(1, marks=pytest.mark.acceptance)])
def test_every_visdrone_object_over_2_px_gets_an_anchor(real_data, every):
    spec = load_recipe("dmffpn-r50").model
    assert spec.anchor_assignment == load_recipe("dmffpn-r18").model.anchor_assignment == "distance"
    anchors, seen = anchors_of(2016, 1536, anchor_sizes_px=spec.anchor_sizes_px), 0
    with zipfile.ZipFile(real_data / "visdrone-labels.zip") as archive:
        names = sorted(name for name in archive.namelist() if name.endswith(".txt"))
        for name in names[::every]:
            lines = csv.reader(archive.read(name).decode().split())
            rows = torch.tensor([list(map(int, line[:6])) for line in lines])
            rows = rows[(rows[:, 2:4] > 2).all(dim=1) & (rows[:, 5] % 11 > 0)]
            boxes = torch.cat([rows[:, :2], rows[:, :2] + rows[:, 2:4]], dim=1)
            match = match_by_distance(anchors.boxes, anchors.levels, targets_of(boxes))
            assert len(match.objects[match.positive].unique()) == len(boxes), name
            seen += len(boxes)
    assert seen > 400_000 / every


def test_the_rpn_takes_an_object_of_any_class_for_an_object():
    rpn = zeroed(RPN(narrow(sampled_anchors=4, anchor_assignment="distance")))
    rpn.head.cls_logits.bias.data.fill_(2)
    losses = rpn.losses(rpn(pyramid()), targets_of([(8, 8, 20, 20)], [0]))
    # Two anchors of the object, and two of background.
    expected = (np.log1p(np.exp(-2)) + np.log1p(np.exp(2))) / 2
    assert losses["rpn_objectness"].item() == pytest.approx(expected)


@pytest.mark.parametrize("device", [nullcontext, host_waits], ids=["cpu", "as on a gpu"])
def test_proposals_are_each_images_best_after_torchvisions_suppression_by_level(device):
    torch.manual_seed(0)
    rpn = RPN(narrow())
    anchors = rpn(pyramid(images=3))
    anchors = anchors._replace(logits=torch.randn_like(anchors.logits), deltas=0 * anchors.deltas)
    with device():
        regions = rpn.propose(anchors, 64, 96, 10**4)
    sizes = [3 * level.rows * level.columns for level in anchors.levels]
    clipped = anchors.boxes.clamp(min=0).minimum(torch.tensor([96, 64] * 2))
    for logits, boxes, is_real in zip(anchors.logits, *regions, strict=True):
        levels = torch.arange(len(logits)).split(sizes)
        kept = torch.cat([rows[nms(clipped[rows], logits[rows], 0.7)] for rows in levels])
        expected = clipped[kept[logits[kept].argsort(descending=True)]]
        torch.testing.assert_close(boxes[is_real], expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("box_loss", "expected"),
    # The object lies a fifth of the region to the right: a delta of 2, and an IoU of 80 / 120.
    [("smooth_l1", 2 - 0.5), ("giou", 5 * (1 - 2 / 3))],
)
def test_a_stages_losses_worked_by_hand(box_loss, expected):
    cascade = zeroed(Cascade(1, narrow(box_loss=box_loss, sampled_regions=8)))
    inputs = RegionPool(pyramid(), 7), all_real([0, 0, 10, 10], [50, 0, 60, 10])
    inputs += targets_of([(2, 0, 12, 10)]), 64, 96
    losses = cascade.losses(*inputs)
    # The sample is the near region, the object itself, and the far region as background.
    assert losses["box_1"].item() == pytest.approx(expected / 3)
    assert losses["class_1"].item() == pytest.approx(np.log(2))
    assert losses["box_3"].item() == pytest.approx(0, abs=1e-6)  # An IoU of 2/3 is too poor there.


def test_a_stage_learns_from_the_boxes_that_the_one_before_has_refined():
    cascade = zeroed(Cascade(1, narrow(sampled_regions=8)))
    cascade.stages[0].box.bias.data[0] = 2  # A fifth of the region to the right.
    regions, targets = all_real([50, 0, 60, 10]), targets_of([(2, 0, 12, 10)])
    losses = cascade.losses(RegionPool(pyramid(), 7), regions, targets, 64, 96)
    # The second stage has the background, the object, and the object so moved: a delta of -4.
    assert losses["box_2"].item() == pytest.approx((4 - 0.5) / 3)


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
    regions = all_real([0, 0, 10, 10])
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
