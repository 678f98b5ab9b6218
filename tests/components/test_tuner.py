"""The searcher and the scheduler, called as Ray Tune calls them."""

from types import SimpleNamespace

import pytest

from dfpn_components.cluster.searchers import param_space, point_of, searcher
from dfpn_components.cluster.tuner import MedianAtEqualEpochs
from dfpn_core.recipes import load_recipe
from dfpn_core.search.space import Space
from dfpn_core.search.trial import Report


@pytest.mark.parametrize(
    ("axes", "count"),
    [
        ("search.trials=99", 12),
        ("search={method: optuna, onset_shares: [0.5], weights: {low: 1, high: 4}}", 12),
        ("search={method: optuna, settings: {batch: {low: 1, high: 4}, seed: [1, 2, 2]}}", 8),
    ],
)
def test_optuna_proposes_no_point_twice_and_a_resumed_search_repeats_its_points(axes, count):
    space = Space.of(load_recipe("dfpn-n", ["search.method=optuna", axes]))

    def propose(trials, earlier, liking):
        search, points = searcher(space, earlier, at_once=1), []
        search.set_search_properties("AP", "max", param_space(space))
        for trial in map(str, range(trials)):
            points.append(point := point_of(space, search.suggest(trial)))
            search.on_trial_complete(trial, {"AP": liking * point.get("weights", 1)})
        return points

    before = propose(7, [], liking=1)
    after = propose(space.trials, before, liking=-1)
    assert (after[:7], len(after), len(set(map(str, after)))) == (before, count, count)


@pytest.mark.parametrize(
    ("result", "decision"),
    [
        ({"epoch": 7, "AP": 0.39}, "STOP"),
        ({"epoch": 7, "AP": 0.41}, "CONTINUE"),
        ({"epoch": 8, "AP": 0.1}, "CONTINUE"),  # Only the control was scored there.
        ({"epoch": 7, "AP": 0.1, "is_latest": False}, "CONTINUE"),
        ({"epoch": 7, "AP": 0.1, "state": "finished"}, "CONTINUE"),
    ],
)
def test_a_trial_is_stopped_only_by_rivals_at_the_same_epoch(result, decision):
    def decide(trial, fields):
        usual = {"state": "running", "is_latest": True}
        return scheduler.on_trial_result(None, SimpleNamespace(trial_id=trial), usual | fields)

    span = {"first_step": 0, "last_step": 1, "steps": 9}
    control = [Report(state="running", epoch=epoch, AP=0.5, **span) for epoch in (7, 8)]
    scheduler = MedianAtEqualEpochs(control)
    assert decide("rival", {"epoch": 7, "AP": 0.3}) == "CONTINUE"
    assert decide("trial", result) == decision
