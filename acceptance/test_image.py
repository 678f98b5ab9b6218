"""The image builds, and a compiled step runs in it as its own user.

DFPN_BASE_IMAGE names another base with Python 3.11, and DFPN_BUILD_OPTIONS adds buildah's options.
"""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from pipelines.retrain import compile_pipeline

CHECKOUT = Path(__file__).resolve().parent.parent


def buildah(*arguments):
    return subprocess.check_output(
        ["buildah", *map(str, arguments)], text=True, cwd=CHECKOUT
    ).strip()


@pytest.mark.skipif(not shutil.which("buildah"), reason="needs buildah")
def test_a_compiled_step_runs_in_the_image(tmp_path, isolated):
    options = shlex.split(os.environ.get("DFPN_BUILD_OPTIONS", ""))
    options += [f"--build-arg=BASE={base}"] if (base := os.environ.get("DFPN_BASE_IMAGE")) else []
    buildah(
        "build",
        "--isolation=chroot",
        *options,
        "--file=infra/Dockerfile",
        "--tag=dfpn-acceptance",
        ".",
    )

    compile_pipeline(tmp_path / "graph.yaml")
    step = next(yaml.safe_load_all((tmp_path / "graph.yaml").read_text()))["deploymentSpec"][
        "executors"
    ]["exec-ingest"]["container"]
    dataset = {"type": {"schemaTitle": "system.Dataset"}, "uri": "/tmp/out/dataset"}
    given = {
        "inputs": {"parameterValues": {"sources": ["generated:scenes"], "reading": "{}"}},
        "outputs": {
            "artifacts": {"dataset": {"artifacts": [dataset]}},
            "parameters": {"Output": {"outputFile": "/tmp/out/Output"}},
            "outputFile": "/tmp/out/executor_output.json",
        },
    }
    command = [part.replace("{{$}}", json.dumps(given)) for part in step["command"] + step["args"]]
    container = buildah("from", "--pull-never", "dfpn-acceptance")

    def inside(*command):
        run = "buildah", "run", "--isolation=chroot", "--env=DFPN_RUN=one", container, "--"
        return subprocess.check_output([*isolated, *run, *command], text=True)

    try:
        inside(*command)
        assert json.loads(inside("cat", "/tmp/out/dataset"))["splits"]["train"]["images"] == 200
        assert inside("stat", "--format=%u", "/tmp/out/dataset").strip() == "10001"
        # KubeRay starts Ray through a login shell.
        assert "2.61" in inside("bash", "-lc", "ray --version")
        assert json.loads(inside("dfpn", "run", "--set=steps=60", "--floor=0", "--json"))[
            "promoted"
        ]
    finally:
        buildah("rm", container)
        buildah("rmi", "dfpn-acceptance")
