"""Nothing is chosen on the gate's images, or scored on those that a model was trained on."""

import shutil
from pathlib import Path

import pytest

from dfpn_components.context import Context
from dfpn_components.results import Trained
from dfpn_components.steps.evaluate import evaluate
from dfpn_core.data.batches import TrainingData
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.splits import held_out_images, selection_images
from dfpn_core.evaluation.stored import save_detections, val_detections_of
from dfpn_core.location import CacheSpace, Location
from dfpn_core.models.folder import ModelFolder
from dfpn_core.recipes import load_recipe
from dfpn_core.training.team import Team
from dfpn_core.training.validation import Validator
from tests.homes import Steps
from tests.support import detections, ingest, sets
from tests.tiny import TINY, finish, tiny_job


@pytest.fixture
def halved(scenes, tmp_path):
    """Data without a test split, and detections that are right only on its judging images."""
    shutil.copytree(scenes / "train", tmp_path / "data/train")
    shutil.copytree(scenes / "test", tmp_path / "data/val")
    data = ingest([str(tmp_path / "data")])
    dataset = Dataset.open(data.uri)

    def found_on(records):
        return [
            detections(
                one.labels.boxes, [1] * len(one.labels.boxes), one.labels.classes, dataset.classes
            )[: None if one.judges else 0]
            for one in records
        ]

    return data, dataset, found_on


def test_an_epoch_is_not_chosen_on_them(halved, tmp_path):
    _, dataset, found_on = halved
    recipe = load_recipe("dfpn-n", TINY)
    validator = Validator(TrainingData(dataset, recipe, CacheSpace(tmp_path, 0)), recipe, Team())
    validator.detect = lambda detector, records: found_on(records)
    validation = validator(None)
    assert (
        validation.metrics["AP"] > 0.3,
        validation.selection_ap,
        validator.selection_ap(None),
    ) == (
        True,
        0,
        0,
    )


def test_a_recipe_is_not_chosen_on_them(halved, tmp_path):
    data, dataset, found_on = halved
    model = Location.of(tmp_path / "run/model")
    save_detections(val_detections_of(model), found_on(dataset.split("val")))
    trained = Trained(model=model, recipe="r", steps=1, reused=False, protocol="aerial", metrics={})
    evaluated = evaluate(Context(), data, trained)
    assert (evaluated.scores["aerial"].metrics["AP"] > 0.3, evaluated.selection_ap) == (True, 0)


def test_a_model_lists_what_it_was_trained_and_chosen_on_and_nothing_else(halved, tmp_path):
    _, dataset, _ = halved
    seen = finish(tiny_job(dataset, tmp_path / "run", "steps=1")).seen()
    expected = {one.stem: True for one in dataset.split("train")}
    expected |= {one.stem: False for one in selection_images(dataset)}
    assert {image.stem: image.trained for image in seen} == expected
    assert len(expected) + len(held_out_images(dataset)) == 48 > len(expected) > 24


def test_evaluate_leaves_out_and_counts_training_images(call, scenes, model, tmp_path):
    mixed = shutil.copytree(scenes, tmp_path / "mixed")
    for file in mixed.glob("train/*-000[0-2].*"):
        file.rename(mixed / "val" / file.name)
    scores, clean = (
        call("evaluate", "--data", d, "--model", model.path, "--json") for d in (mixed, scenes)
    )
    assert (scores["images"], scores["seen_images"], clean["seen_images"]) == (4, 3, 0)
    assert scores["sources"]["mixed"]["AP"] == scores["metrics"]["AP"] == clean["metrics"]["AP"]
    shutil.rmtree(mixed / "val")
    assert "trained on all" in call("evaluate", "--data", mixed, "--model", model.path, status=2)


def test_settings_that_do_not_decide_the_weights_do_not_retrain(call, scenes, model):
    def train(*settings):
        options = sets(*TINY, f"start={model.path}", *settings)
        trained = call("train", "--data", scenes, "--recipe", "dfpn-n", *options, "--json")
        return trained, ModelFolder(Path(trained["model"]))

    (first, original), (second, loose) = train(), train("detection.nms_iou=0.99", "description=New")
    assert (second["reused"], loose.card.recipe.detection.nms_iou) == (True, 0.99)
    assert loose.weights_file.read_bytes() == original.weights_file.read_bytes()
    scored = call("evaluate", "--data", scenes, "--model", loose.path, "--json")
    assert second["metrics"] == scored["metrics"] != first["metrics"]
    assert original.card.recipe.detection.nms_iou == 0.65


def test_every_command_reads_sources_alike_and_versions_combine(call, scenes, tmp_path):
    shutil.copytree(scenes / "test", tmp_path / "other")
    shutil.copytree(scenes / "train", tmp_path / "first")
    version = call("ingest", tmp_path / "first", "--json")["version"]
    options = "--rename", "truck=car", "--ignore", "person"
    combined = call("ingest", version, tmp_path / "other", *options, "--json")
    assert (combined["classes"], sorted(combined["sources"])) == (["car"], ["first", "other"])
    folders = tmp_path / "first", tmp_path / "other"
    assert call("stats", *folders, *options, "--json")["version"] == combined["version"]
    for command in "run", "train", "tune", "evaluate":
        said = call(command, "--data", scenes, "--rename", "nothing", status=2)
        assert "--rename takes OLD=NEW" in said


def test_a_version_from_other_storage_is_copied_and_keeps_apart_from_a_namesake(
    scenes, dataset, tmp_path
):
    other = shutil.copytree(scenes / "test", tmp_path / scenes.name)
    for photo in other.glob("*.jpg"):
        photo.write_bytes(photo.read_bytes() + b"other")
    both = Dataset.open(ingest([str(dataset.location), str(other)]).uri)
    assert sorted(both.sources) == [scenes.name, f"{scenes.name} ({dataset.version})"]
    assert all(both.shards.read(record.image) for record in both.records)
    assert Steps.on(dataset.location).data.uri.parent == both.location.parent
