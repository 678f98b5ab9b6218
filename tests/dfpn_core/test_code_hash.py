import shutil
from pathlib import Path

import pytest

import dfpn_core
from dfpn_core import code_hash
from dfpn_core.recipes import load_recipe
from dfpn_core.training.job import run_key

RECIPES = {name: load_recipe(name) for name in ("dfpn-n", "dmffpn-r18")}


def keys():
    return {name: run_key("data", recipe, None) for name, recipe in RECIPES.items()}


@pytest.mark.parametrize(
    ("file", "old", "new", "retrained"),
    [
        ("training/loop.py", '"""The training loop.', '# A comment.\n\n"""The loop.', []),
        ("training/team.py", '        """What the leader decides."""\n', "", []),
        ("inference/video.py", "\nimport ", "\nimport os, ", []),
        ("models/dfpn/assign.py", "\nimport ", "\nimport os, ", ["dfpn-n"]),
        ("models/dmffpn/rpn.py", "\nimport ", "\nimport os, ", ["dmffpn-r18"]),
        ("training/learner.py", "_STEPS = 12", "_STEPS = 13", list(RECIPES)),
    ],
)
def test_a_run_key_follows_what_its_training_does(tmp_path, monkeypatch, file, old, new, retrained):
    before = keys()
    copy = shutil.copytree(Path(dfpn_core.__file__).parent, tmp_path / "dfpn_core") / file
    assert old in copy.read_text()
    copy.write_text(copy.read_text().replace(old, new, 1))
    monkeypatch.setattr(code_hash, "_ROOT", tmp_path)
    monkeypatch.setattr("dfpn_core.training.job.code_hash", code_hash.code_hash.__wrapped__)
    assert [name for name, key in keys().items() if key != before[name]] == retrained
