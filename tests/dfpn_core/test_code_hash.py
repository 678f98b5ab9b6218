import shutil
from pathlib import Path

import pytest

import dfpn_core
from dfpn_core.code_hash import code_hash
from dfpn_core.training.job import TRAINING_CODE


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("training/loop.py", '"""The training loop.', '# A comment.\n\n"""The loop.', False),
        ("training/team.py", '        """What the leader decides."""\n', "", False),
        ("inference/video.py", "\nimport ", "\nimport os, ", False),
        ("models/dfpn/assign.py", "\nimport ", "\nimport os, ", True),
        ("training/learner.py", "_CALIBRATION_STEPS = 12", "_CALIBRATION_STEPS = 13", True),
    ],
)
def test_only_what_training_does_counts(tmp_path, file, old, new, counts):
    copy = shutil.copytree(Path(dfpn_core.__file__).parent, tmp_path / "dfpn_core") / file
    assert old in copy.read_text()
    copy.write_text(copy.read_text().replace(old, new, 1))
    assert (code_hash(*TRAINING_CODE, root=tmp_path) != code_hash(*TRAINING_CODE)) == counts
