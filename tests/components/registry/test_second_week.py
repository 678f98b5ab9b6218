"""What the gate is shown when data changes. Weights are trained once, and given to each week."""

import shutil
import uuid

import pytest
from PIL import Image, ImageOps

from dfpn_components.registry.champions import Champions
from dfpn_core.data.scenes import write_scenes
from dfpn_core.errors import UserError
from tests.homes import Steps, barely_from
from tests.support import registry

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sites(scenes, tmp_path_factory):
    """`day` has a test split. `night` has none, and its colours are inverted."""
    folder = tmp_path_factory.mktemp("sites")
    shutil.copytree(scenes, folder / "day")
    write_scenes(folder / "pool", {"train": 124})
    (folder / "night").mkdir()
    for photo in sorted(folder.glob("pool/train/*.jpg"))[24:]:
        ImageOps.invert(Image.open(photo)).save(folder / "night" / photo.name, quality=95)
        shutil.copy(photo.with_suffix(".xml"), folder / "night")
    return folder


@pytest.fixture
def week(server, sites, model, unproved, monkeypatch):
    """Runs the steps for one registered model, from `model`'s weights unless told otherwise."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server[0])

    def planned(*sources, settings=(), **reading):
        overrides = [*barely_from(model), *settings]
        folders = (sites / source for source in sources)
        week.steps = Steps.on(*folders, name=week.name, overrides=overrides, reading=reading)
        return week.steps

    def week(*sources, **options):
        return planned(*sources, **options).all()

    week.name, week.planned = f"fleet-{uuid.uuid4().hex[:6]}", planned
    return week


def test_a_second_site_is_judged_and_the_first_is_not_forgotten(week, call):
    assert week("day").promoted
    tuned = "steps=60", "optimiser.rate=0.007"
    alone = week("night", settings=tuned)
    assert (alone.verdict, alone.held_out[2].sources["day"]["images"]) == ("rejected", 24)
    assert all(part in alone.reason for part in ("day fell from", "--data", "--source day"))
    outcome = week.steps.report(alone)
    page = outcome.report.read_bytes().decode()
    assert "day is weak" in " ".join(outcome.advice)
    assert all(part in page for part in ("By source", "at scale 1,", "What to do next"))
    assert "Level weights" not in page

    retire = "models", "retire", "--name", week.name, "--reason", "Sold."
    assert "--source day" in call(*retire, "--source", "dawn", status=2)
    assert call(*retire, "--source", "day", "--json")["retired_sources"] == ["day"]
    assert list(week("night", settings=tuned).held_out[2].sources) == ["night"]
    call("models", "rollback", "--name", week.name)
    call("models", "release", "--name", week.name)

    both = week("day", "night", settings=("steps=160", "optimiser.rate=0.007"))
    assert (both.verdict, list(both.source_gains)) == ("promoted", ["day", "night"]), both.reason


def test_only_learnt_classes_bind_and_renames_carry_over(week, sites, call, tmp_path):
    day = shutil.copytree(sites / "day", tmp_path / "day")

    def edit(files, old, new, count=-1):
        for file in day.glob(files):
            file.write_text(file.read_text().replace(f">{old}<", f">{new}<", count))

    edit("train/*-0000.xml", "car", "cra", count=1)
    first = week(day)
    assert "cra" in first.held_out[1].classes
    edit("train/*-0000.xml", "cra", "person")
    mended = week(day)
    assert mended.gain is not None
    assert "cra" not in mended.reason

    edit("*/*.xml", "truck", "lorry")
    renamed = week(day, settings=[f"start=models:/{week.name}/1"], rename={"person": "walker"})
    for old, new in ("truck", "lorry"), ("person", "walker"):
        before = first.held_out[1].classes[old]["AP"]
        assert before > 0.1
        assert renamed.held_out[1].classes[new]["AP"] == pytest.approx(before, abs=1e-3)
        assert renamed.held_out[3].classes[new]["AP"] == pytest.approx(before, abs=0.1)

    with pytest.raises(UserError, match="detects truck") as refusal:
        week.planned(day, ignore=["lorry"]).preflight()
    remedy = str(refusal.value).partition("dfpn ")[2].split()
    call(*remedy)
    assert "cannot detect" not in week(day, ignore=["lorry"]).reason


def test_the_champions_images_judge_under_their_newest_labels(week, sites, tmp_path):
    day = shutil.copytree(sites / "day", tmp_path / "day")
    before = week(day).held_out[1].sources["day"]["objects"]
    (day / "test/scene-test-0000.xml").write_text("<annotation></annotation>")
    after = week(day).held_out[1].sources["day"]["objects"]
    namesake = shutil.copytree(sites / "night", tmp_path / "elsewhere/day")
    sources = week(namesake).held_out[1].sources
    assert list(sources) == ["day", "day (of version 1)"]
    assert sources["day (of version 1)"]["objects"] == after < before


def test_a_run_is_unchanged_only_if_all_that_decides_its_model_is(week, server):
    week("day")
    own, other, week.name = week.name, f"start=models:/{week.name}@champion", f"{week.name}-child"

    def fingerprint(*settings):
        return week.planned("day", settings=settings).preflight().fingerprint

    assert fingerprint() == fingerprint("description=Reworded.")
    changes = (), ["seed=1"], ["optimiser.rate=0.1"], ["detection.nms_iou=0.4"]
    assert len({fingerprint(*change) for change in changes}) == 4

    child, before = week.name, fingerprint(other)
    week.name = own
    its_own = fingerprint(other)
    week("day", settings=["seed=5", "optimiser.rate=0.001"])
    Champions(registry(), own).force(2, "To change it.")
    assert fingerprint(other) == its_own
    week.name = child
    assert fingerprint(other) != before
