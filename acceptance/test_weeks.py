"""A team's weeks of retraining, each a `dfpn run` in the same home."""

import re
import shutil

import pytest
from PIL import Image, ImageOps

from dfpn_core.data.scenes import write_scenes
from tests.support import dfpn_json, sets
from tests.tiny import TINY


def test_each_week_gets_its_verdict(tmp_path):
    pool, data = tmp_path / "pool", tmp_path / "python3 données 100%"
    write_scenes(pool, {"train": 40, "val": 4, "test": 24})
    # Traps: kfp rewrites "python3" and {{$.x}} in parameters; a user's package could shadow ours.
    (tmp_path / "components").mkdir()
    (tmp_path / "components/__init__.py").write_text("raise SystemExit('shadowed')")
    here = {"cwd": tmp_path, "DFPN_HOME": ""}

    def deliver(pattern, folder):
        (data / folder).mkdir(parents=True, exist_ok=True)
        for file in pool.glob(pattern):
            shutil.copy(file, data / folder)

    def week(steps, *settings, trucks=False, sources=(f"./{data.name}",)):
        classes = ("--rename", "truck={{$.python3}}") if trucks else ("--ignore", "truck")
        given = [part for source in sources for part in ("--data", source)]
        options = *given, "--recipe", "dfpn-n", *classes, "--floor", 0.001
        outcome = dfpn_json(
            "run", *options, *sets(*TINY, "batch=8", f"steps={steps}", *settings), **here
        )
        return (outcome["version"], outcome["verdict"], outcome["champion"]), outcome

    deliver("val/*", "val")
    deliver("test/*", "test")
    deliver("train/*-000[01].*", "train/may")
    standing, outcome = week(45)
    assert standing == (1, "promoted", 1)
    assert outcome["report"].startswith(str(tmp_path / ".dfpn"))

    deliver("train/*-00[12]?.*", "train/june")  # More data.
    assert week(80)[0] == (2, "promoted", 2)

    label = data / "val/scene-val-0000.xml"  # A fix that keeps the file's size.
    label.write_text(
        re.sub(r"\d(?=</xmax>)", lambda digit: str(int(digit[0]) ^ 1), label.read_text(), count=1)
    )
    standing, fixed = week(80)
    assert (standing, fixed["unchanged"]) == ((3, "rejected", 2), False)

    deliver("train/*-003?.jpg", "train/july")  # A flight whose labels have not come.
    standing, outcome = week(80)
    assert standing == (3, "rejected", 2)
    assert outcome["unchanged"]
    assert outcome["data"]["unlabelled"] == 10

    deliver("train/*-003?.xml", "train/july")  # A new class.
    standing, outcome = week(130, trucks=True)
    assert (standing, outcome["data"]["classes"][-1]) == ((4, "promoted", 4), "{{$.python3}}")

    warm = "start=models:/dfpn@champion"
    assert week(130, warm, trucks=True)[0] == (5, "promoted", 5)

    assert dfpn_json("models", "rollback", **here)["champion"] == 4
    assert week(130, warm, trucks=True)[0] == (5, "held", 4)
    dfpn_json("models", "release", **here)
    standing, outcome = week(130, warm, trucks=True)
    assert standing == (5, "promoted", 5)

    scores = dfpn_json(
        "evaluate", "--data", outcome["data"]["version"], "--model", "models:/dfpn@champion", **here
    )
    assert scores["metrics"] == pytest.approx(outcome["metrics"])

    # A second site, without a test split, whose colours are inverted.
    write_scenes(pool, {"train": 140})
    (tmp_path / "night").mkdir()
    for photo in sorted(pool.glob("train/*.jpg"))[40:]:
        ImageOps.invert(Image.open(photo)).save(tmp_path / "night" / photo.name, quality=95)
        shutil.copy(photo.with_suffix(".xml"), tmp_path / "night")
    standing, outcome = week(130, warm, trucks=True, sources=["night"])
    assert (standing, outcome["fallen_sources"]) == ((6, "rejected", 5), [data.name])
    standing, outcome = week(260, warm, trucks=True, sources=["night", data])
    assert (standing, len(outcome["source_gains"])) == ((7, "promoted", 7), 2)
