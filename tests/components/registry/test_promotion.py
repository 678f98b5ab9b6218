import json
import shutil
from dataclasses import replace

import pytest
from mlflow import MlflowClient

from dfpn_components.context import Context
from dfpn_components.registry.champions import Champions
from dfpn_core.errors import UserError
from tests.components.registry.champions import alias, history
from tests.support import registry

pytestmark = pytest.mark.slow


def test_a_registrys_life(fleet, call, unproved, tmp_path):
    steps, enter = fleet
    untrained, weak, strong = map(enter, ["untrained", "weak", "strong"])
    assert enter("weak").version == 2
    assert (verdict := steps.promote(untrained)).champion is None
    assert "below the floor" in verdict.reason
    assert steps.promote(untrained, weak).champion == 2
    assert steps.promote(weak).verdict == "champion"
    verdict = steps.promote(weak, strong)
    assert (verdict.promoted, verdict.rival, verdict.held_out[2].images) == (True, 2, 24)
    assert steps.promote(weak).verdict == "rejected"
    tags = MlflowClient().get_model_version(steps.name, "3").tags
    assert (tags["verdict"], tags["reason"]) == ("promoted", verdict.reason)

    run = MlflowClient().get_run(strong.mlflow_run).data
    assert (run.params["batch"], run.params["data_version"]) == ("8", steps.data.version)
    assert run.metrics["coco/AP"] == strong.scores["coco"].metrics["AP"]
    assert len(MlflowClient().get_metric_history(strong.mlflow_run, "loss")) == 20

    page = steps.report(verdict).report.read_bytes().decode()
    assert page.index(verdict.reason) < page.index("<table")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert 'src="http' not in page
    assert any(
        one.path.endswith(".html") for one in MlflowClient().list_artifacts(strong.mlflow_run)
    )

    name = "--name", steps.name
    assert call("models", "rollback", *name, "--json")["champion"] == alias(steps.name) == 2
    assert "no earlier champion" in call("models", "rollback", *name, status=2)
    held = steps.promote(strong)
    assert (held.verdict, held.promoted, held.champion) == ("held", False, 2)
    call("models", "release", *name)
    assert steps.promote(strong).promoted
    call("models", "promote", 1, "--reason", "A customer asked.", *name)
    (listed,) = call("models", "list", *name, "--json")
    assert listed["champion"] == 1
    assert listed["held"]
    assert listed["history"][-1]["reason"] == "A customer asked."
    assert [entry["version"] for entry in listed["history"]] == [2, 3, 2, 2, 3, 1]
    assert "rolled back" in call("models", "list")

    call("models", "pull", f"models:/{steps.name}/3", "--out", tmp_path / "pulled")
    for file in (tmp_path / "pulled").iterdir():
        assert file.read_bytes() == (strong.model / file.name).read_bytes()
    with pytest.raises(UserError, match="another --name"):
        replace(steps, data=steps.data.model_copy(update={"classes": ("boat",)})).preflight()
    for uri in f"models:/{steps.name}/9", f"models:/{steps.name}@staging", "models:/other@champion":
        with pytest.raises(UserError, match=r"its models: .*fleet"):
            Context().find_model(uri)


def test_an_alias_that_was_moved_in_mlflow_is_recorded_and_holds(fleet, unproved):
    steps, enter = fleet
    weak, strong = enter("weak"), enter("strong")
    steps.promote(weak)
    steps.promote(strong)
    MlflowClient().set_registered_model_alias(steps.name, "champion", "1")
    assert (steps.promote(strong).verdict, alias(steps.name)) == ("held", 1)
    assert history(steps.name) == [(1, "promoted"), (2, "promoted"), (1, "forced")]


def test_a_hold_outlasts_a_retirement_and_a_retirement_its_release(fleet, unproved):
    steps, enter = fleet
    champions = Champions(registry(), steps.name)
    forced = champions.force(enter("weak").version, "Chosen.")
    assert champions.retire(forced, [], ["person"], None, "Sold.").holds
    released = champions.release("Over.")
    assert (released.holds, released.retired_classes) == (False, ["person"])


def test_an_alias_that_is_moved_while_the_gate_runs_is_not_overwritten(fleet, unproved):
    steps, enter = fleet
    untrained, weak, strong = map(enter, ["untrained", "weak", "strong"])
    champions = Champions(registry(), steps.name)
    met = champions.append(None, weak.version, "promoted", "The first.")
    MlflowClient().set_registered_model_alias(steps.name, "champion", str(untrained.version))
    assert champions.append(met, strong.version, "promoted", "Better.") is None
    assert alias(steps.name) == untrained.version


def test_other_storage_does_not_begin_a_second_ledger(fleet, unproved, tmp_path, monkeypatch):
    steps, enter = fleet
    steps.promote(enter("weak"))
    monkeypatch.setenv("DFPN_STORAGE", str(tmp_path / "laptop"))
    with pytest.raises(UserError, match="Set DFPN_STORAGE"):
        history(steps.name)


def test_a_format_1_champion_opens_and_can_be_returned_to(fleet, trained, tmp_path):
    steps, enter = fleet
    client = MlflowClient()
    folder = shutil.copytree(str(trained[1]["weak"].model), tmp_path / "model")
    card = json.loads((folder / "model.json").read_text())
    del (
        card["min_score"],
        card["class_ids"],
        card["recipe"]["search"],
        card["framing"]["least_scale"],
        card["framing"]["large_object_px"],
    )
    (folder / "model.json").write_text(json.dumps(card | {"format": 1}))
    run = client.create_run(registry().experiment(steps.name)).info
    client.log_artifacts(run.run_id, str(folder), "model")
    client.create_registered_model(steps.name)
    tags = {"model_format": "1", "verdict": "There was no champion."}
    client.create_model_version(steps.name, f"{run.artifact_uri}/model", run.run_id, tags=tags)
    client.set_registered_model_alias(steps.name, "champion", "1")

    assert steps.promote(enter("strong")).promoted
    assert Champions(registry(), steps.name).roll_back("Back.").version == alias(steps.name) == 1
