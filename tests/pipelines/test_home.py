"""A home survives damage, moves, full disks and cleaning."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from dfpn_components.context import Context
from dfpn_components.registry import champions
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.shards import EncodedImage, Shards
from dfpn_core.errors import DamagedError
from dfpn_core.location import Location
from tests import harms
from tests.homes import barely_from, week
from tests.support import DFPN, dfpn, ingest, registry, sets
from tests.tiny import TINY

pytestmark = pytest.mark.slow
CHAMPION = "models:/dfpn@champion"


@pytest.fixture(scope="module")
def original(scenes, model, tmp_path_factory):
    """Version 2 was forced on a home whose champion was version 1. Both are `model`."""
    home = tmp_path_factory.mktemp("project") / "a home"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DFPN_HOME", str(home))
        patch.setattr(champions, "require_expected_boxes", lambda *_: None)
        assert week(scenes, barely_from(model)).promoted
        assert not week(scenes, [*barely_from(model), "seed=1"]).promoted
        ledger = champions.Champions(registry(), "dfpn")
        ledger.force(2, "To have a history.")
        ledger.release("Done.")
    return home


@pytest.fixture
def copy(original, home, monkeypatch):
    monkeypatch.setattr(champions, "require_expected_boxes", lambda *_: None)
    return shutil.copytree(original, home)


def harm(how, folder, pattern):
    for file in (files := sorted(folder.glob(pattern))):
        how(file, np.random.default_rng(0))
    return files[0]


def test_a_copied_home_keeps_to_itself(original, copy, scenes, model, call):
    before = {file: file.stat().st_mtime_ns for file in original.rglob("*")}
    assert week(scenes, [*barely_from(model), "seed=2"]).version == 3
    sources = [str(version.source) for version in registry().versions("dfpn")]
    assert [source.startswith(copy.as_uri()) for source in sources] == [True] * 3
    assert call("models", "rollback", "--json")["champion"] == 1
    assert before == {file: file.stat().st_mtime_ns for file in original.rglob("*")}


def test_a_damaged_copy_of_the_champion_heals_and_lets_no_weaker_model_win(copy, scenes):
    registry().pull(registry().resolve(CHAMPION))
    for weights in copy.glob("cache/models/*/model.safetensors"):
        content = weights.read_bytes()
        weights.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    verdict = week(scenes, TINY)
    assert verdict.verdict == "rejected"
    assert verdict.held_out[2].metrics["AP"] > 0.2


@pytest.mark.parametrize("how", [harms.cut, harms.zero])
def test_damaged_weights_are_never_pulled_or_used(copy, call, scenes, model, tmp_path, how):
    harm(how, copy, "mlflow/artifacts/**/model.safetensors")
    shutil.rmtree(copy / "cache")
    said = call("models", "pull", CHAMPION, "--out", tmp_path / "out", status=2)
    assert "artifacts/model/model.safetensors is missing or damaged" in said
    assert not (tmp_path / "out").exists()
    weights = harm(how, shutil.copytree(model.path, tmp_path / "model"), "*.safetensors")
    assert str(weights) in call("predict", weights.parent, scenes / "val", status=2)


@pytest.mark.parametrize("how", [harms.cut, harms.zero, harms.delete])
def test_a_damaged_shard_is_named_and_ingest_repairs_it_for_every_version(copy, scenes, how):
    datasets = [Dataset.open(Location.of(index)) for index in copy.glob("datasets/versions/*")]
    stamp = (shard := Location.of(next(copy.glob("datasets/shards/*")))).stamp()
    harm(how, copy, "datasets/shards/*")
    if how is harms.zero:  # A disk's rot changes no time.
        os.utime(str(shard), ns=(stamp.time_ns, stamp.time_ns))
        Shards(shard.parent).mark_verified(shard.name)
    with pytest.raises(DamagedError, match=shard.name):
        [one.shards.read(record.image) for one in datasets for record in one.records]
    ingest([str(scenes)])
    photos = {file.name: file.read_bytes() for file in scenes.rglob("*.jpg")}
    assert len(datasets) == 2
    assert all(d.shards.read(r.image) == photos[r.name] for d in datasets for r in d.records)


def test_strays_in_a_ledger_are_no_entries_and_a_lost_entry_is_named(copy, call):
    last = max(copy.glob("ledgers/*/*.json"))
    harms.litter(last, np.random.default_rng(0))
    shutil.copy(last.with_name("000001.json"), last.with_name("backup.json"))
    assert call("models", "promote", 1, "--reason=Why", "--json")["number"] == 4
    assert int(registry().resolve(CHAMPION).version) == 1

    last.with_name("000004.json").unlink()
    assert "000004.json is missing" in call("models", "list", "--json")[0]["problem"]
    remedy = call("models", "rollback", status=2).partition(": dfpn ")[2]
    call(*remedy.replace("VERSION", "2").split())
    assert call("models", "list", "--json")[0]["champion"] == 2


def test_a_model_whose_ledger_is_elsewhere_hides_no_other(copy, call):
    registry()._client.create_registered_model("other", {"ledger": "s3://fleet/ledgers/other"})
    ours, other = call("models", "list", "--json")
    assert (ours["champion"], "s3://fleet" in other["problem"]) == (2, True)


@pytest.mark.parametrize("how", [harms.cut, harms.delete])
def test_a_damaged_database_is_never_taken_for_an_empty_registry(copy, call, how):
    assert f"{harm(how, copy, 'mlflow/mlflow.db')} is missing" in call("models", "list", status=2)


def test_a_database_that_was_left_half_built_is_built_again(home, call):
    (home / "mlflow").mkdir(parents=True)
    with closing(sqlite3.connect(home / "mlflow/mlflow.db")) as database:
        database.execute("CREATE TABLE experiments (id)")
    assert call("models", "list", "--json") == []


def test_a_versions_code_is_its_own_whatever_else_is_imported(copy):
    program = f"""
import sys, types
sys.modules["dfpn_core"] = sys.modules["dfpn_pyfunc"] = types.ModuleType("another release")
import mlflow, pandas
mlflow.set_tracking_uri("{registry().uri}")
model = mlflow.pyfunc.load_model("{CHAMPION}")
print(len(model.predict(model.input_example, {{"min_score": 0.01}})["detections"][0]))
"""
    assert int(subprocess.check_output([sys.executable, "-P", "-c", program])) > 0


def test_fresh_leaves_the_earlier_model_where_it_was(call, scenes):
    arguments = "train", "--data", scenes, "--recipe=dfpn-n", *sets(*TINY, "steps=1"), "--json"
    first = Path(call(*arguments)["model"])
    written = (first / "model.json").stat().st_mtime_ns
    fresh = call(*arguments, "--fresh")["model"]
    assert call(*arguments)["model"] == fresh != str(first)
    assert (first / "model.json").stat().st_mtime_ns == written


@pytest.mark.parametrize("storage", ["folder", "s3"])
def test_clean_frees_only_what_nothing_needs_or_uses(call, scenes, home, s3, monkeypatch, storage):
    monkeypatch.setenv("DFPN_STORAGE", s3 if storage == "s3" else str(home))
    call("train", "--data", scenes, "--recipe=dfpn-n", *sets(*TINY, "steps=1"))
    workspace = Context().workspace
    for theirs in "runs/notes/mine.txt", "jobs/predict-nightly/run.sh":
        (workspace.storage / theirs).write("The user's.")
    (weights := Location.of(home / "cache/weights/mine.pt")).write("The user's.")
    needed = set(workspace.storage.stamps("(?!cache).*", True))
    Shards(workspace.datasets / "shards").append([EncodedImage("a", 1, 1, b"orphan")])
    (workspace.runs / f"{'a' * 16}/checkpoints/000000001.safetensors").write("x" * 100)
    (workspace.storage / "pipeline-runs/one/ended").write("")
    (workspace.storage / "pipeline-runs/between-steps/plan.json").write("{}")

    def kinds(cleaned):
        return {one["kind"] for one in cleaned["removed"] + cleaned["removable"]} - {"a cache"}

    with Context().claiming(workspace.datasets), Context().claiming(workspace.runs / ("a" * 16)):
        assert kinds(call("clean", "--yes", "--json")) == {"a pipeline run's hand-overs"}
    shown = call("clean", "--json")
    assert (shown["freed_bytes"], shown["removed"], len(kinds(shown))) == (0, [], 2)
    assert call("clean", "--yes", "--json")["freed_bytes"] > 100
    assert weights.is_file()
    left = {n for n in workspace.storage.stamps("(?!cache).*", True) if "/sound/" not in n}
    assert left == {n for n in needed if "/sound/" not in n} | {
        "pipeline-runs/between-steps/plan.json"
    }


def test_clean_keeps_the_only_copy_of_images_that_something_lacks(copy, call, real_data, tmp_path):
    shutil.move(copy / "datasets/versions", tmp_path)
    call("clean", "--yes")
    shutil.move(tmp_path / "versions", copy / "datasets")
    shard = harm(harms.cut, copy, "datasets/shards/*")
    call("ingest", real_data / "exports/darknet-yolo")
    call("clean", "--yes")
    assert (copy / "datasets/damaged" / shard.name).is_file()


def test_clean_leaves_the_cache_of_a_living_process(scenes, home):
    (Context().workspace.cache.folder / "images").mkdir(parents=True)
    cleaned = json.loads(dfpn("clean", "--yes", "--json").stdout)
    assert (cleaned["removed"], cleaned["in_use"]) == ([], [str(home / "cache")])


def test_ingest_removes_the_drafts_of_killed_ingests_only(scenes, home):
    (draft := Context().workspace.datasets / "shards/.draft-a.parquet").write("x")
    with Context().claiming(draft.parent.parent):
        ingest([str(scenes)])
    assert draft.is_file()
    ingest([str(scenes)])
    assert not draft.is_file()


def test_a_full_disk_is_named_and_breaks_nothing(scenes, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    script = f"""
        mount -t tmpfs -o size=100k tmpfs {disk} || exit 77
        export DFPN_HOME={disk}
        {DFPN} ingest {scenes}; echo $?
        {DFPN} models list; echo $?
        mount -o remount,size=50m {disk}
        {DFPN} models list --json
    """
    process = subprocess.run(["unshare", "-m", "sh", "-c", script], capture_output=True, text=True)
    if not process.stdout:
        pytest.skip("needs the right to mount a small disk")
    assert process.stdout.split() == ["2", "2", "[]"]
    assert (process.stderr.count("The disk is full"), "Traceback" in process.stderr) == (2, False)
