"""Verdicts over several sites, few images and few flights."""

from dataclasses import replace

import numpy as np
import pytest

from dfpn_core.evaluation.gate import Contestant, GateSettings, judge
from dfpn_core.evaluation.protocols import common_ap, score
from dfpn_core.scores import percent
from tests.support import detections, record

BOXES = np.array([(20 * n, 0, 20 * n + 10, 10) for n in range(40)])


def site(name, images, boxes=10, flights=None):
    return [
        record(
            BOXES[:boxes], name=f"{name}{n}.jpg", group=str(n % (flights or images)), source=name
        )
        for n in range(images)
    ]


def verdict_on(records, new, old, seed=0):
    """Each model finds an object by the chance that it has for the image's source or flight."""
    contestants = []
    for version, chances in (2, new), (1, old):
        rng, found = np.random.default_rng([seed, version]), []
        for one in records:
            seen = rng.random(len(one.labels.boxes)) < chances.get(
                one.flight, chances.get(one.source)
            )
            found.append(detections(one.labels.boxes[seen], rng.random(seen.sum())))
        contestants.append(Contestant(version, ("car",), found))
    return judge(records, *contestants, GateSettings())


def test_a_large_gain_on_25_images_with_a_box_each_is_promoted():
    assert verdict_on(site("a", 25, boxes=1), {"a": 0.6}, {"a": 0.01}).verdict == "promoted"


@pytest.mark.parametrize(("images", "says"), [(4, "at least 5"), (8, "too few to tell")])
def test_too_few_images_leave_it_undecided(images, says):
    decision = verdict_on(site("a", images, boxes=1), {"a": 0.6}, {"a": 0.5})
    assert (decision.verdict, says in decision.reason) == ("undecided", True), decision.reason


def test_a_small_new_site_can_win_beside_a_large_one_that_holds():
    records = site("a", 600) + site("b", 6, boxes=4)
    decision = verdict_on(records, {"a": 0.7, "b": 0.9}, {"a": 0.7, "b": 0.15})
    assert decision.gain.low < 0
    assert (decision.verdict, "b rose from" in decision.reason) == ("promoted", True)


def test_a_site_that_falls_is_named_whatever_the_others_gain():
    records = site("a", 12) + site("b", 100)
    decision = verdict_on(records, {"a": 0.1, "b": 0.9}, {"a": 0.4, "b": 0.2})
    assert decision.gain.low > 0
    assert (decision.verdict, decision.fallen_sources) == ("rejected", ["a"])
    ours, theirs = (percent(decision.held_out[v].sources["a"]["AP"]) for v in (2, 1))
    assert f"a fell from {theirs} to {ours} AP" in decision.reason


def test_a_site_that_may_have_fallen_far_holds_a_promotion_back():
    records = site("a", 50, boxes=6) + site("b", 50)
    new, old = {"a": 0.6, "b": 0.9}, {"a": 0.7, "b": 0.5}
    verdicts = [verdict_on(records, new, old, seed).verdict for seed in range(20)]
    assert (verdicts.count("promoted") <= 1, "undecided" in verdicts) == (True, True)


def test_equal_models_are_seldom_promoted_on_the_luck_of_three_flights():
    records, promoted = site("a", 150, boxes=40, flights=3), 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        new, old = ({("a", str(n)): rng.normal(0.9, 0.014) for n in range(3)} for _ in range(2))
        promoted += verdict_on(records, new, old, seed).verdict == "promoted"
    assert promoted <= 3  # Resampling the frames alone promotes twice as many.


def test_the_interval_on_blocks_is_wide_enough():
    """The gain is a difference of two binomial shares, whose spread is known."""
    decision = verdict_on(site("a", 100, boxes=4, flights=2), {"a": 0.5}, {"a": 0.5})
    spread = np.sqrt(2 * 0.5 * 0.5 / 400)
    assert "blocks" in decision.resampled
    assert 1.3 * spread < decision.gain.reach < 2.6 * spread


def test_false_alarms_on_a_source_of_empty_images_count():
    records = site("a", 30) + site("empty", 30, boxes=0)
    right = [detections(one.labels.boxes, [0.5] * len(one.labels.boxes)) for one in records]
    wrong = right[:30] + [detections(BOXES[:8], [0.9] * 8)] * 30
    rivals = Contestant(2, ("car",), right), Contestant(1, ("car",), wrong)
    assert judge(records, *rivals, GateSettings()).verdict == "promoted"


def test_scores_by_source_and_flight_equal_those_of_the_parts_alone():
    records, rng = site("a", 9, flights=3) + site("b", 4, flights=2), np.random.default_rng(0)
    found = [detections(BOXES[:12] + rng.normal(size=(12, 4)), rng.random(12)) for _ in records]
    for protocol in "aerial", "coco", "visdrone", "voc":
        scores = score(records, found, ("car",), protocol, in_parts=True)
        assert list(scores.groups) == ["2", "a/0", "a/1", "b/0", "b/1"]
        for part, rows in (
            (scores.sources["b"], slice(9, None)),
            (scores.groups["a/1"], slice(1, 9, 3)),
        ):
            alone = score(records[rows], found[rows], ("car",), protocol)
            assert (part["AP"], part["images"]) == (alone.metrics["AP"], alone.images)


def test_a_rare_class_chooses_nothing_and_is_not_in_the_verdicts_figure():
    records, names = site("a", 30), ("car", "cra")
    records[0] = replace(records[0], labels=record(BOXES[:10], [1] + [0] * 9).labels)
    cars = [one.labels.boxes[one.labels.classes == 0] for one in records]
    found = [detections(boxes, [0.5] * len(boxes), names=names) for boxes in cars]
    assert score(records, found, names, "aerial").metrics["AP"] == 0.5
    assert common_ap(records, found, names) == 1
    decision = judge(records, *(Contestant(v, names, found) for v in (2, 1)), GateSettings())
    assert (decision.held_out[2].metrics["AP"], "100.0 against" in decision.reason) == (1, True)
