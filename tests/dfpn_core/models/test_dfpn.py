import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dfpn_core.inference.folding import fold_batch_norm
from dfpn_core.models.dfpn import distribution
from dfpn_core.models.dfpn.assign import assign
from dfpn_core.models.dfpn.decode import decode
from dfpn_core.models.dfpn.detector import DFPN
from dfpn_core.models.dfpn.loss import dfpn_losses
from dfpn_core.models.dfpn.spec import DfpnSpec
from tests.dfpn_core.models.simota_reference import reference_assignment
from tests.support import batch

NANO = DfpnSpec(size="n")


def cells(width, height, images=1, classes=3, fill=torch.randn):
    shapes = [(images, height // s, width // s, 5 + classes) for s in (8, 16, 32)]
    return decode([fill(shape) * 0.5 for shape in shapes])


def random_boxes(rng, count, width, height, images=1):
    # Whole pixels put many centres exactly on cell edges.
    corners = rng.integers((0, 0), (width - 1, height - 1), (count, 2))
    far = np.minimum(corners + rng.integers(1, 40, (count, 2)), (width, height))
    classes, owners = rng.integers(3, size=count), rng.integers(images, size=count)
    return batch(None, np.hstack([corners, far]).tolist(), classes.tolist(), owners.tolist())


def assert_equals_reference(predictions, boxes):
    assignment = assign(predictions, boxes)
    places = assignment.cells[assignment.positive].tolist()
    numbers = assignment.positive.nonzero()[:, 0].tolist()
    per_image = predictions.objectness.shape[1]
    found = [(divmod(cell, per_image), box) for cell, box in zip(places, numbers, strict=True)]
    assert sorted(found) == sorted(reference_assignment(predictions, boxes).items())
    return found


@given(st.integers(0, 10**6), st.integers(0, 30))
def test_assignment_equals_the_reference(seed, count):
    torch.manual_seed(seed)
    boxes = random_boxes(np.random.default_rng(seed), count, 96, 64, images=2)
    assert_equals_reference(cells(96, 64, images=2), boxes)


def test_assignment_of_900_boxes():
    torch.manual_seed(0)
    boxes = random_boxes(np.random.default_rng(0), 900, 640, 640)
    assert len(assert_equals_reference(cells(640, 640), boxes)) > 800


@pytest.mark.parametrize(
    "boxes",
    [
        [],
        [(20, 20, 36, 36)] * 2,
        [(8, 8, 56, 56), (16, 16, 32, 32), (24, 16, 40, 32)],
        [(0, 0, 3, 3), (93, 0, 96, 3), (0, 61, 3, 64), (95, 63, 96, 64), (0, 0, 96, 64)],
    ],
    ids=["none", "twins", "ties", "borders"],
)
def test_assignment_where_all_cells_predict_alike(boxes):
    found = assert_equals_reference(cells(96, 64, fill=torch.zeros), batch(None, boxes))
    assert bool(found) == bool(boxes)


@pytest.mark.parametrize(
    ("box_loss", "fit"),
    [("iou_squared", 0.5**2), ("giou", 0.5), ("giou_nwd", (0.5 + math.exp(-(8**0.5) / 12.8)) / 2)],
)
def test_losses_of_one_box_worked_by_hand(box_loss, fit):
    # Each cell predicts a square of its stride about its corner, at probability one half.
    predictions = cells(32, 32, fill=torch.zeros)
    settings = DfpnSpec(size="n", box_loss=box_loss)
    sums, counts = dfpn_losses(predictions, batch(None, [(4, 4, 12, 8)]), settings)
    assert counts.tolist() == [1, 0, 0]
    assert sums["box"].tolist() == pytest.approx([5 * (1 - fit), 0, 0])
    assert sums["class"].tolist() == pytest.approx([3 * math.log(2), 0, 0])
    assert (sums["objectness"] / math.log(2)).tolist() == pytest.approx([16, 4, 1])


def test_the_class_target_is_the_iou_of_the_cells_box():
    predictions = cells(32, 32, fill=torch.zeros)
    logits = predictions.classes.clone().requires_grad_()
    sums, _ = dfpn_losses(predictions._replace(classes=logits), batch(None, [(4, 4, 12, 8)]), NANO)
    (slopes,) = torch.autograd.grad(sums["class"].sum(), logits)
    # Cross-entropy's slope is the probability less the target, and the IoU is 32 / 64.
    assert slopes.sum(dim=(0, 1)).tolist() == pytest.approx([0.5 - 0.5, 0.5, 0.5])
    sums, _ = dfpn_losses(predictions._replace(classes=logits), batch(None, [(4, 4, 12, 10)]), NANO)
    (slopes,) = torch.autograd.grad(sums["class"].sum(), logits)
    assert slopes[..., 0].sum().item() == pytest.approx(0.5 - 48 / 64)


@pytest.mark.parametrize(("setting", "target"), [("one", 1), ("iou", 48 / 64)])
def test_the_objectness_target_of_a_positive_cell(setting, target):
    predictions, settings = (
        cells(32, 32, fill=torch.zeros),
        DfpnSpec(size="n", objectness_target=setting),
    )
    logits = predictions.objectness.clone().requires_grad_()
    sums, _ = dfpn_losses(
        predictions._replace(objectness=logits), batch(None, [(4, 4, 12, 10)]), settings
    )
    (slopes,) = torch.autograd.grad(sums["objectness"].sum(), logits)
    assert sorted(slopes.flatten().tolist()) == pytest.approx([0.5 - target] + [0.5] * 20)


def test_ignored_cells_give_no_objectness_loss_unless_positive():
    boxes = batch(None, [(4, 4, 12, 8)], ignored=[(0, 0, 15, 32)])
    sums, _ = dfpn_losses(cells(32, 32, images=2, fill=torch.zeros), boxes, NANO)
    assert (sums["objectness"] / math.log(2)).tolist() == pytest.approx([8 + 1 + 16, 2 + 4, 1 + 1])


def test_a_direct_layers_numbers_stay_the_means_and_end_at_the_last_bins():
    weight, bias = distribution.from_direct(torch.eye(4)[..., None, None], torch.zeros(4))
    numbers = torch.tensor([-9, *torch.linspace(-1, 2, 50), 9])[:, None].expand(-1, 4)
    found = distribution.means(numbers @ weight.flatten(1).T + bias)
    torch.testing.assert_close(found, numbers.clamp(-2, 3), atol=2e-3, rtol=0)


def test_size_m_without_scam_is_yolox_m():
    with torch.device("meta"):
        network = DFPN(DfpnSpec(size="m", scam=False), classes=10)
    assert sum(parameter.numel() for parameter in network.parameters()) == 25_285_965


@pytest.mark.parametrize("scam", [True, False])
@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"size": "p"},
        {"size": "p", "backbone": "mobilenetv4_conv_small", "neck": "fpn"},
        {"neck": "fpn"},
        {"backbone": "resnet18"},
        {"box_head": "distribution", "box_loss": "giou_nwd"},
    ],
)
def test_every_parameter_gets_a_gradient_on_an_empty_image(variant, scam):
    network = DFPN(DfpnSpec(**{"size": "n", "scam": scam} | variant), classes=2)
    sum(network(batch(torch.rand(2, 3, 64, 96) * 255)).sums.values()).sum().backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())


def test_scam_feeds_the_class_branch_alone():
    network = DFPN(NANO, classes=2)
    predictions = network.predict_cells(torch.rand(2, 3, 64, 64) * 255)
    (predictions.boxes.sum() + predictions.objectness.sum()).backward(retain_graph=True)
    assert not any(p.grad.any() for p in network.scam.parameters())
    predictions.classes.square().sum().backward()
    assert all(p.grad.any() for p in network.scam.parameters())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_maps_give_a_finite_loss_for_huge_and_tiny_boxes(dtype):
    predictions = cells(640, 640, fill=lambda shape: torch.full(shape, 30, dtype=dtype))
    sums, counts = dfpn_losses(predictions, batch(None, [(0, 0, 600, 600), (9, 9, 10, 10)]), NANO)
    assert sum(sums.values()).isfinite().all()
    assert counts.sum() >= 2


def test_the_training_step_reads_no_value_to_the_host():
    # A meta tensor has no values, so reading one, or taking a shape from one, raises.
    boxes = batch(torch.empty(2, 3, 64, 64), [(4, 4, 12, 8)], ignored=[(0, 0, 9, 9)])
    network = DFPN(NANO, classes=2).to("meta")
    losses = network(type(boxes)(*(tensor.to("meta") for tensor in boxes)))
    sum(losses.sums.values()).sum().backward()
    assert losses.counts.shape == (3,)


def test_folding_batch_norm_keeps_the_function():
    torch.manual_seed(0)
    network, images = DFPN(NANO, classes=2), torch.rand(4, 3, 64, 64) * 255
    for _ in range(5):
        network.predict_cells(images)
    folded = fold_batch_norm(network)
    assert not any(isinstance(module, torch.nn.BatchNorm2d) for module in folded.modules())
    expected = network.eval().predict_cells(images)
    torch.testing.assert_close(folded.predict_cells(images)[:3], expected[:3], atol=1e-3, rtol=1e-4)


def test_a_class_that_the_source_does_not_label_gives_no_loss():
    predictions = cells(32, 32, fill=torch.zeros)
    logits = predictions.classes.clone()
    logits[0, :16, 2] = 30  # The finest cells look like it.
    boxes = batch(None, [(4, 4, 12, 8)], undeclared=(False, False, True))
    sums, counts = dfpn_losses(predictions._replace(classes=logits), boxes, NANO)
    assert sums["class"].sum() == pytest.approx(2 * math.log(2))
    # The positive cell counts in full, and an undecided one by its two declared classes.
    undecided = torch.tensor([0, 4, 1]) * 2 / 3
    expected = undecided + counts * torch.tensor([1, 1 / 3, 1 / 3])
    torch.testing.assert_close(sums["objectness"] / math.log(2), expected)


@pytest.mark.parametrize("crowds", [[900], [3000, 5]])
def test_every_box_of_a_crowd_reaches_the_loss_in_memory_that_follows_the_boxes(crowds):
    spots = [(8 * (n % 60 + 1), 8 * (n // 60 + 1)) for crowd in crowds for n in range(crowd)]
    owners = [image for image, crowd in enumerate(crowds) for _ in range(crowd)]
    boxes = batch(None, [(x - 3.5, y - 3.5, x + 4.5, y + 4.5) for x, y in spots], None, owners)
    predictions = cells(640, 640, images=len(crowds), fill=torch.zeros)
    with torch.profiler.profile(profile_memory=True) as profile:
        losses = dfpn_losses(predictions, boxes, NANO)
    assert assign(predictions, boxes).positive.any(dim=1)[:-1].all()
    assert losses.counts.sum() >= sum(crowds)
    # A table of boxes by cells would take 33,600 bytes a box.
    assert 0 < max(event.self_cpu_memory_usage for event in profile.events()) < 1000 * sum(crowds)
