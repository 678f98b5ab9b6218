import pytest
import torch

from dfpn_core.recipe import LevelSupervision
from dfpn_core.recipes import load_recipe
from dfpn_core.training.level_supervision import level_weights, weighted_total
from dfpn_core.training.schedule import Timeline


def weights_at(timeline, step, positives):
    sums = torch.zeros(1, len(positives))
    return weighted_total(sums, torch.tensor(positives).float(), timeline.supervision(step))[
        1
    ].tolist()


@pytest.mark.parametrize(
    ("positives", "settings", "expected"),
    [
        ([110, 35, 10], {}, [1, 1.75, 2]),
        ([50, 80, 10], {}, [1, 1, 2]),
        ([50, 0, 10], {}, [1, 2, 2]),
        ([0, 0, 0], {}, [1, 1.5, 2]),
        ([100, 50, 25, 0], {"top": 3}, [1, 2, 2.5, 3]),
        ([100, 50, 0], {"weights": (1, 4, 2)}, [1, 4, 2]),
    ],
)
def test_level_weights(positives, settings, expected):
    weights = level_weights(torch.tensor(positives).float(), LevelSupervision(**settings))
    assert weights.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("kind", "a_third_down"), [("cosine", 0.7525), ("linear", 0.67)])
def test_the_rate_warms_up_and_falls(kind, a_third_down):
    recipe = load_recipe("dfpn-n", ["optimiser.rate=1", f"schedule.kind={kind}"])
    rates = [Timeline(recipe, 60_000).rate(step) for step in (59, 2999, 22_000, 31_500, 59_999)]
    assert rates == pytest.approx([0.02, 1, a_third_down, 0.505, 0.01], abs=1e-4)


@pytest.mark.parametrize("steps", [10, 1000])
def test_the_onset_keeps_its_place_in_a_run_of_any_length(steps):
    timeline = Timeline(load_recipe("dfpn-m"), steps)
    tops = [weights_at(timeline, step, [1, 1, 1])[2] for step in range(steps)]
    assert tops.index(2) == 0.8 * steps


def test_validations_thin_out_when_they_would_crowd_a_short_run():
    timeline = Timeline(load_recipe("dfpn-n"), steps=1000)
    assert timeline.validation_steps(least_gap=100) == {250, 500, 750, 1000}
    assert timeline.validation_steps(least_gap=300) == {500, 1000}
    assert timeline.validation_steps(least_gap=5000) == {1000}


@pytest.mark.parametrize(
    ("name", "epoch", "rate", "weights"),
    [
        ("dfpn-paper-visdrone", 0, 1e-4, [1, 1, 1]),
        ("dfpn-paper-visdrone", 1, 0.92e-4, [1, 1, 1]),
        ("dfpn-paper-visdrone", 40, 1e-4, [1, 1, 1]),
        ("dfpn-paper-visdrone", 159, 3.8701e-6, [1, 1, 1]),
        ("dfpn-paper-visdrone", 160, 1e-4, [1, 1.75, 2]),
        ("dfpn-paper-visdrone", 199, 3.8701e-6, [1, 1.75, 2]),
        ("dfpn-paper-uavdt", 39, 3.8701e-6, [1, 1, 1]),
        ("dfpn-paper-uavdt", 40, 1e-4, [1, 1.75, 2]),
        ("dfpn-paper-uavdt", 42, 0.8464e-4, [1, 1.75, 2]),
    ],
)
def test_the_dfpn_papers_rate_and_level_weights(name, epoch, rate, weights):
    recipe, steps_an_epoch = load_recipe(name), 1618
    assert recipe.epochs == {"dfpn-paper-visdrone": 200, "dfpn-paper-uavdt": 80}[name]
    timeline = Timeline(recipe, recipe.epochs * steps_an_epoch)
    for step in epoch * steps_an_epoch, (epoch + 1) * steps_an_epoch - 1:
        assert timeline.rate(step) == pytest.approx(rate, rel=1e-4)
        assert weights_at(timeline, step, [110, 35, 10]) == weights
        assert timeline.restarts_optimiser(step) == (step % (40 * steps_an_epoch) == 0)


def test_the_dmffpn_papers_rate():
    recipe = load_recipe("dmffpn-paper")
    timeline = Timeline(recipe, recipe.steps)
    rates = [timeline.rate(step) for step in (0, 69_999, 70_000, 84_999)]
    assert (recipe.steps, rates) == (85_000, pytest.approx([0.00125, 0.00125, 0.000125, 0.000125]))
    assert weights_at(timeline, 84_999, [1]) == [1]
