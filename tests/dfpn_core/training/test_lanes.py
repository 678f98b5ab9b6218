from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import torch

from dfpn_core.data.batches import TrainingData
from dfpn_core.data.dataset import Dataset
from dfpn_core.device import Compute
from dfpn_core.location import CacheSpace, Location
from dfpn_core.models.build import load_detector
from dfpn_core.recipes import load_recipe
from dfpn_core.training.lanes import in_lanes, lane_count
from dfpn_core.training.learner import Pass
from dfpn_core.training.team import Team
from dfpn_core.training.validation import Validator
from tests.tiny import CPU, TINY, finish, learner_and_data, steps_of, tiny_job


@pytest.fixture(autouse=True)
def two_threads():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("settings", "lanes"),
    [([], 2), (["batch=16"], 2), (["batch=15"], 1), (["micro_batch=12"], 1)],
)
def test_a_lane_has_eight_crops_or_more(settings, lanes):
    assert lane_count(load_recipe("dfpn-n", settings), CPU, Team()) == lanes


def test_two_lanes_give_the_gradient_of_two_passes_in_turn(dataset, tmp_path):
    region = np.array([[0, 0, 150, 900.0]])
    records = [replace(r, labels=replace(r.labels, ignored=region)) for r in dataset.records]
    marked = Dataset.create(
        Location(str(dataset.location).rsplit("/", 2)[0]),
        dataset.classes,
        dataset.class_ids,
        records,
    )
    settings = *TINY, "batch=16", "level_supervision={onset_epoch: 0, weights: [1, 2, 3]}"
    found = []
    for passes in "micro_batch=16", "micro_batch=8":
        learner, data, timeline = learner_and_data(marked, tmp_path, CPU, *settings, passes)
        figures = learner.step(0, timeline, *learner.feed(data, [0]))
        gradient = torch.cat([one.grad.flatten() for one in learner.detector.parameters()])
        found.append((figures["loss"], gradient))
    for split, in_turn in zip(*found, strict=True):
        assert (split - in_turn).norm() < 1e-3 * in_turn.norm()
    assert torch.get_num_threads() == 2


def test_lanes_take_a_pass_of_one_crop(dataset, tmp_path):
    learner, data, timeline = learner_and_data(dataset, tmp_path, CPU, *TINY, "batch=16")
    assert learner.step(0, timeline, [Pass(data.load(0, [0]))])["loss"].isfinite()


def test_one_lanes_rounding_does_not_follow_when_another_ends():
    compute, layer = Compute(torch.device("cpu"), torch.bfloat16), torch.nn.Linear(8, 8)
    inputs, gradients = torch.randn(2, 3, 8, generator=torch.Generator().manual_seed(0)), []

    def another_lane():
        with compute.autocast():
            pass

    for between in [], [another_lane]:
        with compute.autocast():
            first = layer(inputs[0]).sum()
            in_lanes(2, between)
            gradients += torch.autograd.grad(first + layer(inputs[1]).sum(), layer.weight)
    assert torch.equal(*gradients)


def test_a_run_in_lanes_resumes_bit_for_bit(dataset, tmp_path):
    whole, cut = (tiny_job(dataset, tmp_path / name, "batch=16", "steps=4") for name in "ab")
    with closing(steps_of(cut)) as steps:
        next(steps), next(steps)
    assert finish(cut).weights_file.read_bytes() == finish(whole).weights_file.read_bytes()


@pytest.mark.slow
def test_validation_in_lanes_keeps_each_images_boxes(model, dataset, tmp_path):
    found = []
    for batch in 16, 4:
        recipe = load_recipe("dfpn-n", [f"batch={batch}", "precision=fp32"])
        validator = Validator(
            TrainingData(dataset, recipe, CacheSpace(tmp_path, 0)), recipe, Team()
        )
        images = validator.detect(load_detector(model), validator.records[:3])
        found.append(np.array([image.boxes[0] for image in images]))
    assert np.ptp(found[1], axis=0).max() > 10
    np.testing.assert_allclose(*found, atol=0.01)
