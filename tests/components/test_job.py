import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dfpn_components
from dfpn_components.cluster.executor import Job
from dfpn_components.cluster.job_files import JOB_PROGRAM, Call, JobFiles
from dfpn_components.context import Context
from dfpn_components.steps.doctor import survey
from dfpn_core.location import Location


@pytest.mark.parametrize("change", ["", "import os\n"])
def test_a_node_refuses_a_job_if_a_steps_code_differs(change, tmp_path):
    copy = shutil.copytree(Path(dfpn_components.__file__).parent, tmp_path / "dfpn_components")
    (copy / "steps/train.py").write_text((copy / "steps/train.py").read_text() + change)
    (tmp_path / "ray_bootstrap_config.yaml").write_text(
        "{head_node_type: a, available_node_types: {a: {resources: {CPU: 3}}}}"
    )
    files = JobFiles(Location.of(tmp_path))
    files.leave(Call.of(Job(survey, {}, "key"), Context().workspace))
    node = subprocess.run(
        [sys.executable, "-m", JOB_PROGRAM, tmp_path],
        cwd=tmp_path,
        env=os.environ | {"HOME": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    if change:
        failure = files.failure_in(node.stdout.splitlines()[-1])
        assert ("Use one image for both" in failure.failure, failure.is_mistake) == (True, True)
    else:
        assert files.result(survey).kinds == [(3, 0, 1)]
    assert node.returncode == bool(change)
