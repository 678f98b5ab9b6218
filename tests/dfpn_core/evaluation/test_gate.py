import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from dfpn_core.evaluation.bootstrap import Bootstrap, effective_count, resampling_units
from dfpn_core.evaluation.gate import Contestant, GateSettings, is_learnt, judge, judge_first
from dfpn_core.evaluation.protocols import match_under, score
from dfpn_core.evaluation.unseen import unseen_images
from dfpn_core.models.folder import SeenImage
from tests.support import detections, record
from tests.tiny import finish, ingested, tiny_job

NAMES = "car", "van", "boat"
BOXES = np.array([(20 * n, 0, 20 * n + 10, 10) for n in range(9)])


def images(count=60, boats=3):
    """Each with three cars and three vans."""
    classes = [0, 0, 0, 1, 1, 1, *[2] * boats]
    return [
        record(BOXES[: len(classes)], classes, name=f"{n}.jpg", group=str(n)) for n in range(count)
    ]


def contestant(version, records, recalls):
    """It finds each class's objects by that chance, and now and then what is not there."""
    rng, found = np.random.default_rng(version), []
    for labels in (one.labels for one in records):
        chances = np.array([recalls.get(name, 0) for name in NAMES])[labels.classes]
        seen = rng.random(len(chances)) < chances
        boxes = labels.boxes + 500 * (rng.random((len(seen), 1)) < 0.05)
        found.append(detections(boxes[seen], rng.random(seen.sum()), labels.classes[seen], NAMES))
    return Contestant(version, tuple(recalls), found)


@pytest.mark.parametrize(
    ("new", "old", "verdict", "reason"),
    [
        ({"car": 0.9, "van": 0.9}, {"car": 0.6, "van": 0.6}, "promoted", "more than luck"),
        ({"car": 0.62, "van": 0.62}, {"car": 0.6, "van": 0.6}, "rejected", "could be luck"),
        ({"car": 0.3, "van": 0.3}, {"car": 0.6, "van": 0.6}, "rejected", "it is worse"),
        ({"car": 1.0, "van": 0.6}, {"car": 0.1, "van": 0.9}, "rejected", "van fell"),
        ({"car": 1.0}, {"car": 0.2, "van": 0.2}, "rejected", "cannot detect van"),
        (
            {"car": 1.0, "van": 1.0, "boat": 0.5},
            {"car": 0.99, "van": 0.99},
            "promoted",
            "adds boat",
        ),
        (
            {"car": 1.0, "van": 1.0, "boat": 0.0},
            {"car": 0.99, "van": 0.99},
            "rejected",
            "below the floor",
        ),
        (
            {"car": 0.5, "van": 0.5, "boat": 1.0},
            {"car": 0.9, "van": 0.9},
            "rejected",
            "it is worse",
        ),
    ],
)
def test_verdicts(new, old, verdict, reason):
    records = images(boats=3 * ("boat" in new))
    if "van" not in new:
        records = [record(BOXES[:3], name=r.name, group=r.group) for r in records]
    decision = judge(
        records, contestant(2, records, new), contestant(1, records, old), GateSettings()
    )
    assert (decision.verdict, reason in decision.reason) == (verdict, True), decision.reason


def test_a_rare_class_is_shown_but_decides_nothing():
    records = images(boats=0)
    records[:9] = images(9)
    common = {"car": 1.0, "van": 1.0}
    new, old = (contestant(1, records, common | {"boat": chance}) for chance in (1.0, 0.0))
    decision = judge(records, new._replace(version=2), old, GateSettings())
    assert decision.verdict == "rejected"
    assert decision.class_gains["boat"].value > 0.5
    assert abs(decision.gain.value) < 0.05


@pytest.mark.parametrize(("recall", "verdict"), [(0.0, "rejected"), (0.3, "promoted")])
def test_a_first_model_must_pass_the_floor(recall, verdict):
    first = contestant(1, images(), dict.fromkeys(NAMES, recall))
    assert judge_first(images(), first, GateSettings()).verdict == verdict


def test_the_spread_equals_that_of_scoring_each_resample_in_full():
    records, rng = images(40), np.random.default_rng(0)
    found = [contestant(v, records, dict.fromkeys(NAMES, 0.7)).found for v in (1, 2)]
    old, new = (match_under("aerial", records, one, NAMES) for one in found)
    interval = Bootstrap(records, old).gains(new).mean(tail=0.025, among=np.ones(3, bool))

    def gain(rows):
        aps = [
            score([records[i] for i in rows], [f[i] for i in rows], NAMES, "aerial").metrics["AP"]
            for f in found
        ]
        return aps[1] - aps[0]

    spread = np.std([gain(rng.integers(40, size=40)) for _ in range(150)])
    assert interval.value == pytest.approx(gain(range(40)))
    assert interval.high - interval.value == pytest.approx(2.05 * spread, rel=0.15)


@pytest.mark.parametrize(
    ("sizes", "whole"), [([5] * 20, True), ([5] * 19, False), ([400, 400] + [4] * 59, False)]
)
def test_groups_are_resampled_if_they_are_enough_and_else_blocks_of_frames(sizes, whole):
    frames = [(str(g), n) for g, size in enumerate(sizes) for n in range(size)][::-1]
    units, what = resampling_units([record(name=f"f{n}.jpg", group=g) for g, n in frames])
    assert what.endswith("groups") == whole
    assert 20 <= effective_count(np.bincount(units)) < 45
    for unit in set(units):
        groups, numbers = zip(*(frames[i] for i in np.flatnonzero(units == unit)), strict=True)
        assert (len(set(groups)), np.ptp(numbers)) == (1, len(numbers) - 1)


def test_images_that_a_model_has_seen_never_judge_it(model, scenes, tmp_path):
    source = shutil.copytree(scenes, tmp_path / "source")

    def copy_to_test(stem, new_stem, quality=None):
        old, new = source / f"{stem}.jpg", source / f"test/{new_stem}.jpg"
        Image.open(old).save(new, quality=quality) if quality else shutil.copy(old, new)
        shutil.copy(old.with_suffix(".xml"), new.with_suffix(".xml"))
        return old

    copy_to_test("train/scene-train-0000", "renamed")
    copy_to_test("train/scene-train-0001", "scene-train-0001", quality=50).unlink()
    copy_to_test("test/scene-test-0000", "scene-train-0002", quality=50)  # Only shares a name.
    dataset, _ = ingested(source, tmp_path / "store")
    left_out = {r.stem for r in dataset.split("test")} - {
        r.stem for r in unseen_images(dataset.split("test"), model.seen(), dataset.records)
    }
    assert left_out == {"renamed", "scene-train-0001"}


def test_an_image_that_only_an_ancestor_has_seen_does_not_judge_either(model, scenes, tmp_path):
    source = shutil.copytree(scenes, tmp_path / "source")
    for file in source.glob("train/scene-train-0000.*"):
        file.rename(tmp_path / file.name)
    without, _ = ingested(source, tmp_path / "store")
    child = finish(tiny_job(without, tmp_path / "run", "steps=1", start=model.path))

    Image.open(tmp_path / "scene-train-0000.jpg").save(source / "test/scene-train-0000.png")
    shutil.copy(tmp_path / "scene-train-0000.xml", source / "test")
    returned, _ = ingested(source, tmp_path / "store")
    assert {r.stem for r in returned.split("test")} - {
        r.stem for r in unseen_images(returned.split("test"), child.seen(), returned.records)
    } == {"scene-train-0000"}


def test_another_sites_images_are_not_taken_for_those_whose_names_they_share(
    model, scenes, tmp_path
):
    for number, file in enumerate(sorted(scenes.glob("test/*"))):
        shutil.copy(file, tmp_path / f"scene-train-{number // 2:04}{file.suffix}")
    other, _ = ingested(tmp_path, tmp_path / ".store")
    assert len(unseen_images(other.records, model.seen(), other.records)) == 24


def test_a_new_class_with_few_boxes_wins_nothing():
    records, common = images(1) + images(boats=0)[1:], {"car": 1.0, "van": 1.0}
    new, old = contestant(1, records, common | {"boat": 1.0}), contestant(1, records, common)
    decision = judge(records, new._replace(version=2), old, GateSettings())
    assert decision.verdict == "undecided"
    assert "boat needs more" in decision.reason


def test_a_new_class_does_not_make_up_for_a_fall_in_the_rest():
    """The fall is over the margin, though it could be luck."""
    records = images(30)
    new = contestant(2, records, {"car": 0.62, "van": 0.62, "boat": 1.0})
    decision = judge(records, new, contestant(1, records, {"car": 0.7, "van": 0.7}), GateSettings())
    assert (decision.gain.value < -0.02, decision.gain.high > 0) == (True, True), decision.gain
    assert (decision.verdict, "but the rest fell" in decision.reason) == ("rejected", True)


def test_the_means_leave_out_a_class_that_only_the_challenger_knows():
    records, common = images(), {"car": 0.9, "van": 0.9}
    new, old = contestant(2, records, common | {"boat": 1.0}), contestant(1, records, common)
    decision = judge(records, new, old, GateSettings())
    assert decision.counted == ["car", "van"]
    assert decision.held_out[1].metrics["AP"] > 0.7


@pytest.mark.parametrize(
    ("ap", "boxes", "learnt"),
    [(0.02, 5, True), (0.9, 4, False), (0.01, 99, False), (None, 0, False)],
)
def test_a_class_is_learnt_with_2_ap_on_five_boxes(ap, boxes, learnt):
    assert is_learnt(ap, boxes) == learnt


def test_a_namesake_of_a_seen_image_that_is_still_there_judges():
    """As from a fixed camera, whose frames have their largest box in one place."""
    seen = record(BOXES[:1], name="0001.jpg")
    namesake = replace(seen, image=seen.image._replace(sha256="another"))
    assert unseen_images([namesake], [SeenImage.of(seen)], [seen, namesake]) == [namesake]
    assert unseen_images([namesake], [SeenImage.of(seen)], [namesake]) == []
