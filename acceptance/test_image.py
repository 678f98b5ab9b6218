"""The image runs the pipeline as any user, with no network. See pods/ for it on a cluster."""

import json
import shutil
import subprocess

import pytest

from acceptance.image import build_image, buildah


@pytest.mark.skipif(not shutil.which("buildah"), reason="needs buildah")
@pytest.mark.parametrize("user", ["10001", "1000660000"])
def test_the_image_runs_the_pipeline(isolated, user):
    container = buildah("from", "--pull-never", build_image())

    def inside(*command):
        run = "buildah", "run", "--isolation=chroot", f"--user={user}", container, "--"
        return subprocess.check_output([*isolated, *run, *command], text=True)

    try:
        # KubeRay can start Ray through a login shell.
        assert "2.61" in inside("bash", "-lc", "ray --version")
        demo = json.loads(inside("dfpn", "run", "--set=steps=60", "--floor=0", "--json"))
        assert demo["promoted"]
    finally:
        buildah("rm", container)
