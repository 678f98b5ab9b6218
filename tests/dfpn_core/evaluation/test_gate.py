import shutil

import pytest
from PIL import Image

from dfpn_core.data.ingest import ingest_folder
from dfpn_core.evaluation.gate import decide
from dfpn_core.evaluation.scores import Scores
from dfpn_core.evaluation.unseen import unseen_images


def scores(**aps):
    classes = {name: {"AP": ap} for name, ap in aps.items()}
    return Scores(protocol="aerial", images=9, metrics={}, classes=classes)


@pytest.mark.parametrize(
    ("classes", "challenger", "promoted", "reason"),
    [
        (
            ["car"],
            scores(car=0.31, van=0.0),
            True,
            "beats the champion, version 1: 31.0 against 30.0",
        ),
        (["car"], scores(car=0.30, van=0.0), False, "does not beat"),
        (["car", "van"], scores(car=0.2, van=0.9), False, "20.0 against 30.0"),
        (["van"], scores(car=0.0, van=0.9), False, "cannot detect car"),
        (["car"], None, False, "No held-out image"),
    ],
)
def test_a_challenger_must_win_on_the_champions_classes(classes, challenger, promoted, reason):
    held_out = {1: scores(car=0.3, van=0.0), 2: challenger} if challenger else {}
    decision = decide(2, 1, {1: ["car"], 2: classes}, held_out)
    assert decision.promote == promoted
    assert reason in decision.reason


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
    dataset, _ = ingest_folder(source, tmp_path / "store")
    left_out = {r.stem for r in dataset.split("test")} - {
        r.stem for r in unseen_images(dataset, [model])
    }
    assert left_out == {"renamed", "scene-train-0001"}
