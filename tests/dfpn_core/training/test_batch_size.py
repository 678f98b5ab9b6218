"""The global batch, and what batch norm sees of it."""

import copy
import json

import pytest
import torch
from torch import nn

from dfpn_core.location import CacheSpace
from dfpn_core.recipes import built_in_names, load_recipe
from dfpn_core.training.growth import growth_for, may_grow, scaled_optimiser
from dfpn_core.training.loop import Run, train
from dfpn_core.training.norms import fit_norms
from dfpn_core.training.team import Team
from tests.tiny import finish, tiny_job


@pytest.mark.parametrize(
    ("steps", "workers", "growth"),
    [
        (1, 8, 1),
        (1999, 8, 1),
        (2000, 8, 2),
        (8000, 8, 4),
        (32_000, 8, 8),
        (10**6, 8, 8),
        (10**6, 1, 1),
    ],
)
def test_the_batch_grows_as_the_root_of_the_length_up_to_the_workers(steps, workers, growth):
    assert growth_for(steps, workers) == growth


def test_our_recipes_grow_and_the_papers_and_a_step_count_do_not():
    growing = {name for name in built_in_names() if may_grow(load_recipe(name), 8)}
    assert growing == {name for name in built_in_names() if "paper" not in name}
    assert not may_grow(load_recipe("dfpn-m", ["steps=100000"]), 8)


@pytest.mark.parametrize(("kind", "rate", "decay"), [("adamw", 0.02, 0.2), ("sgd", 0.04, 0.1)])
def test_the_rate_and_the_decay_follow_the_batch(kind, rate, decay):
    own = f"optimiser={{kind: {kind}, rate: 0.01, weight_decay: 0.1}}"
    scaled = scaled_optimiser(load_recipe("dfpn-n", [own, "batch_growth=4"]))
    assert (scaled.rate, scaled.weight_decay) == pytest.approx((rate, decay))


def test_a_run_keeps_its_batch_when_workers_are_lost_and_its_card_repeats_it(
    dataset, tmp_path, monkeypatch
):
    monkeypatch.setattr("dfpn_core.training.growth._STEPS_A_GROWTH", 5)
    settings = "steps=null", "epochs=1", "batch=8"
    cache, job = CacheSpace(tmp_path, 0), tiny_job(dataset, tmp_path / "run", *settings)
    alone = Run(tiny_job(dataset, tmp_path / "alone", *settings), Team(), cache).timeline.steps
    assert 20 <= alone < 45

    begun = train(job, Team(full_size=8), cache)
    first = next(begun)
    begun.close()
    resumed = list(train(job, Team(), cache))
    assert {(one.batch, one.steps) for one in [first, *resumed]} == {(16, -(-alone // 2))}

    model = tmp_path / "run/model"
    recipe = json.loads((model / "model.json").read_text())["recipe"]
    repeat = [f"{key}={recipe[key]}" for key in ("steps", "batch_growth")]
    again = finish(tiny_job(dataset, tmp_path / "again", *settings, *repeat))
    assert again.weights_file.read_bytes() == (model / "model.safetensors").read_bytes()


@pytest.mark.parametrize(("micro_batch", "is_fixed"), [(2, True), (8, False)])
def test_learnt_statistics_stay_fixed_if_few_crops_fit(micro_batch, is_fixed):
    network = nn.Sequential(nn.BatchNorm2d(1), nn.BatchNorm2d(1))
    network[0].running_var.fill_(4)
    before = copy.deepcopy(network.state_dict())
    fit_norms(network, load_recipe("dfpn-m", [f"micro_batch={micro_batch}"]), Team())
    network.train()(torch.rand(2, 1, 4, 4)).sum().backward()
    assert [norm.running_mean.item() == 0 for norm in network] == [is_fixed, False]
    assert network.state_dict().keys() == before.keys()
    assert all(parameter.grad is not None for parameter in network.parameters())
