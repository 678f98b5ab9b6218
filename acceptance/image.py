"""Building the shipped image with buildah, which keeps the layers that have not changed.

The base is Debian from debootstrap, so that no registry is needed, unless DFPN_BASE_IMAGE names
another with Python 3.11. DFPN_BUILD_OPTIONS adds buildah's options.
"""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from dfpn.graph.components import DEFAULT_IMAGE

CHECKOUT = Path(__file__).resolve().parent.parent
DEBIAN = "localhost/dfpn-debian"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def buildah(*arguments):
    return subprocess.check_output(
        ["buildah", *map(str, arguments)], text=True, cwd=CHECKOUT
    ).strip()


def build_image():
    """Returns its name."""
    name = f"localhost/{DEFAULT_IMAGE}"
    buildah(
        *("build", "--isolation=chroot", "--layers", "--file=infra/Dockerfile", f"--tag={name}"),
        f"--build-arg=BASE={os.environ.get('DFPN_BASE_IMAGE') or _debian()}",
        *shlex.split(os.environ.get("DFPN_BUILD_OPTIONS", "")),
        ".",
    )
    return name


def _debian():
    if DEBIAN not in buildah("images", "--format={{.Name}}").split():
        container = buildah("from", "scratch")
        try:
            root = buildah("mount", container)
            packages = "--include=python3,python3-venv,ca-certificates"
            subprocess.run(
                ["debootstrap", "--variant=minbase", packages, "bookworm", root],
                check=True,
                stdout=subprocess.DEVNULL,
            )
            # pip then trusts what this machine does, such as a mirror of PyPI.
            shutil.copyfile(CERTIFICATES, root + CERTIFICATES)
            Path(root, "etc/pip.conf").write_text(f"[global]\ncert = {CERTIFICATES}\n")
            buildah("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin", container)
            buildah("commit", container, DEBIAN)
        finally:
            buildah("rm", container)
    return DEBIAN
