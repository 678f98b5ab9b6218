import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import components
from components.cluster.request import REQUEST, Request, code_version


@pytest.mark.parametrize("change", ["", "import os\n"])
def test_a_node_refuses_a_job_if_a_steps_code_differs(change, tmp_path, monkeypatch):
    copy = shutil.copytree(Path(components.__file__).parent, tmp_path / "components")
    (copy / "train.py").write_text((copy / "train.py").read_text() + change)
    request = Request(module="os", function="getpid", arguments={}, code=code_version())
    (tmp_path / REQUEST).write_text(request.model_dump_json())
    monkeypatch.setenv("DFPN_JOB", str(tmp_path))
    program = "from components.cluster.request import own_request; own_request('worker')"
    node = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert ("Use one image for both" in node.stderr, node.returncode) == (
        bool(change),
        bool(change),
    )
