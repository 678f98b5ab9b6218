import json
import shutil

import pytest
from mlflow import MlflowClient

from components.models import find_model
from components.preflight import preflight
from components.promote import promote
from components.registry.champions import Champions
from components.registry.tracking import Registry
from components.report.step import report
from components.results import Training
from dfpn_core.errors import UserError
from tests.components.registry.champions import alias, history

pytestmark = pytest.mark.slow


def test_a_registrys_life(fleet, call, unproved, tmp_path):
    plan, enter = fleet
    untrained, weak, strong = map(enter, ["untrained", "weak", "strong"])
    assert enter("weak").version == 2
    assert (verdict := promote(plan, [untrained])).champion is None
    assert "below the floor" in verdict.reason
    assert promote(plan, [untrained, weak]).champion == 2
    assert promote(plan, [weak]).verdict == "champion"
    verdict = promote(plan, [weak, strong])
    assert (verdict.promoted, verdict.rival, verdict.held_out[2].images) == (True, 2, 24)
    assert promote(plan, [weak]).verdict == "rejected"
    tags = MlflowClient().get_model_version(plan.name, "3").tags
    assert (tags["verdict"], tags["reason"]) == ("promoted", verdict.reason)

    run = MlflowClient().get_run(strong.mlflow_run).data
    assert (run.params["batch"], run.params["data_version"]) == ("8", plan.data.version)
    assert run.metrics["coco/AP"] == strong.scores["coco"].metrics["AP"]
    assert len(MlflowClient().get_metric_history(strong.mlflow_run, "loss")) == 170

    page = report(plan, [weak, strong], verdict).report.read_bytes().decode()
    assert page.index(verdict.reason) < page.index("<table")
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert 'src="http' not in page
    assert any(
        one.path.endswith(".html") for one in MlflowClient().list_artifacts(strong.mlflow_run)
    )

    name = "--name", plan.name
    assert call("models", "rollback", *name, "--json")["champion"] == alias(plan.name) == 2
    assert "no earlier champion" in call("models", "rollback", *name, status=2)
    held = promote(plan, [strong])
    assert (held.verdict, held.promoted, held.champion) == ("held", False, 2)
    call("models", "release", *name)
    assert promote(plan, [strong]).promoted
    call("models", "promote", 1, "--reason", "A customer asked.", *name)
    (listed,) = call("models", "list", *name, "--json")
    assert listed["champion"] == 1
    assert listed["held"]
    assert listed["history"][-1]["reason"] == "A customer asked."
    assert [entry["version"] for entry in listed["history"]] == [2, 3, 2, 2, 3, 1]
    assert "rolled back" in call("models", "list")

    call("models", "pull", f"models:/{plan.name}/3", "--out", tmp_path / "pulled")
    for file in (tmp_path / "pulled").iterdir():
        assert file.read_bytes() == (strong.model / file.name).read_bytes()
    with pytest.raises(UserError, match="another --name"):
        preflight(
            plan.data.model_copy(update={"classes": ("boat",)}),
            plan.name,
            ["dfpn-n"],
            Training(),
            plan.gate,
        )
    for uri in f"models:/{plan.name}/9", f"models:/{plan.name}@staging", "models:/other@champion":
        with pytest.raises(UserError, match=r"its models: .*fleet"):
            find_model(uri)


def test_an_alias_that_was_moved_in_mlflow_is_recorded_and_holds(fleet, unproved):
    plan, enter = fleet
    weak, strong = enter("weak"), enter("strong")
    promote(plan, [weak])
    promote(plan, [strong])
    MlflowClient().set_registered_model_alias(plan.name, "champion", "1")
    assert (promote(plan, [strong]).verdict, alias(plan.name)) == ("held", 1)
    assert history(plan.name) == [(1, "promoted"), (2, "promoted"), (1, "forced")]


def test_other_storage_does_not_begin_a_second_ledger(fleet, unproved, tmp_path, monkeypatch):
    plan, enter = fleet
    promote(plan, [enter("weak")])
    monkeypatch.setenv("DFPN_STORAGE", str(tmp_path / "laptop"))
    with pytest.raises(UserError, match="Set DFPN_STORAGE"):
        history(plan.name)


def test_a_format_1_champion_opens_and_can_be_returned_to(fleet, trained, tmp_path):
    plan, enter = fleet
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
    run = client.create_run(Registry().experiment(plan.name)).info
    client.log_artifacts(run.run_id, str(folder), "model")
    client.create_registered_model(plan.name)
    tags = {"model_format": "1", "verdict": "There was no champion."}
    client.create_model_version(plan.name, f"{run.artifact_uri}/model", run.run_id, tags=tags)
    client.set_registered_model_alias(plan.name, "champion", "1")

    assert promote(plan, [enter("strong")]).promoted
    assert Champions(Registry(), plan.name).roll_back("Back.").version == alias(plan.name) == 1
