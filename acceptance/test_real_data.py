"""The pipeline on real images. The bars are for two cores."""

import time

import pytest
import torch

from dfpn_core.device import Compute
from tests import real_sets
from tests.support import dfpn_json

SLOWDOWN = 2 if Compute.choose().dtype == torch.float32 else 1


def run_pipeline(*options, prefix=()):
    start = time.monotonic()
    outcome = dfpn_json("run", *options, prefix=prefix)
    print(f"\n{time.monotonic() - start:.0f} s: {outcome['reason']}")
    for candidate in outcome["candidates"]:
        print(candidate["recipe"], candidate["steps"], "steps", candidate["scores"]["coco"])
    return outcome


def coco_ap(candidate):
    return candidate["scores"]["coco"]["metrics"]["AP"]


def test_dfpn_n_on_hit_uav_is_promoted_and_a_short_run_is_not(real_data, isolated):
    run = "--data", real_data / "hit-uav", "--recipe", "dfpn-n", "--minutes"
    first = run_pipeline(*run, 10 * SLOWDOWN, prefix=isolated)
    assert first["promoted"]
    assert coco_ap(first["candidates"][0]) >= 0.28
    second = run_pipeline(*run, 1, prefix=isolated)
    assert (second["version"], second["promoted"], second["champion"]) == (2, False, 1)


@pytest.mark.parametrize("workers", [1, 2])
def test_visdrone_sample_runs(real_data, isolated, workers):
    run = "--data", real_data / "visdrone-sample", "--recipe", "dfpn-n", "--name", "visdrone"
    outcome = run_pipeline(*run, "--minutes", 0.5, "--workers", workers, prefix=isolated)
    assert (outcome["name"], outcome["version"]) == ("visdrone", 1)
    assert outcome["candidates"][0]["scores"]["aerial"]["images"] == 13


def test_dmffpn_r18_on_hit_uav(real_data):
    options = "--data", real_data / "hit-uav", "--recipe", "dmffpn-r18", "--minutes", 20 * SLOWDOWN
    assert coco_ap(run_pipeline(*options)["candidates"][0]) >= 0.25


def test_the_better_of_two_detectors_is_promoted(real_data):
    recipes = "--recipe", "dmffpn-r18", "--recipe", "dfpn-n"
    outcome = run_pipeline("--data", real_data / "hit-uav", *recipes, "--minutes", 2)
    worse, better = sorted(outcome["candidates"], key=coco_ap)
    assert {worse["version"], better["version"]} == {1, 2}
    assert (outcome["promoted"], outcome["champion"]) == (True, better["version"])


def test_all_of_visdrone_has_its_published_counts(real_data, tmp_path):
    ingested = dfpn_json(
        "ingest", real_sets.visdrone(real_data, tmp_path / "data", ["train", "val", "test-dev"])
    )
    counts = [
        (split["images"], split["objects"], split["ignored"])
        for split in ingested["splits"].values()
    ]
    # Of train's three rows without height, one is an object and two are regions.
    assert counts == [(6471, 343_205 - 1, 8813 - 2), (548, 38_759, 1378), (1610, 75_102, 2180)]
    assert len(ingested["skipped"]) == 3
    assert ingested["splits"]["val"]["sharing_group_with_train"] == 28


def test_all_of_uavdt_has_its_published_counts(real_data, tmp_path):
    ingested = dfpn_json("ingest", real_sets.uavdt(real_data, tmp_path / "data"))
    train, val, test = (
        (split["images"], split["objects"]) for split in ingested["splits"].values()
    )
    # It has no val, so some of train's sequences become one.
    assert (train[0] + val[0], train[1] + val[1], *test) == (23_829, 422_911, 16_580, 375_884)
    assert (ingested["skipped"], ingested["splits"]["val"]["sharing_group_with_train"]) == ([], 0)
