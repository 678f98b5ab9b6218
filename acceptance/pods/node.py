"""A real Kubernetes of one node, with our image on it, in namespaces that have no way out."""

import os
import shutil
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests
import yaml

from acceptance.image import CHECKOUT, buildah
from dfpn.graph.components import DEFAULT_IMAGE
from tests.network import ip, private_network
from tests.servers import TOOLS, Server, tool

NODE, NAMESPACE = "10.231.0.1", "kubeflow"
_KEPT = (CHECKOUT / ".node").resolve()
_PACKAGES = "catatonit", "containerd", "containernetworking-plugins", "runc"
_PAUSE = "localhost/dfpn-pause:1"
_GROUPS = {"rayclusters": "apis/ray.io/v1"}


class Kubernetes:
    """The namespace of our runs, as its administrator."""

    def __init__(self, folder):
        self.folder = folder
        paths = _KEPT / "programs/usr/bin", _KEPT / "programs/usr/sbin", TOOLS, os.environ["PATH"]
        self.environment = {
            "PATH": ":".join(map(str, paths)),
            "KUBECONFIG": str(folder / "kubeconfig"),
            "HOME": str(folder),
        }
        self._session = requests.Session()
        self._session.trust_env, self._session.verify = False, str(folder / "certificate")
        token = (folder / "tokens").read_text().partition(",")[0]
        self._session.headers["Authorization"] = f"Bearer {token}"

    def request(self, method, path, **options):
        """None for what is not there."""
        answer = self._send(method, path, **options)
        assert answer.ok or answer.status_code == 404, answer.text
        return answer.json() if answer.ok else None

    def pods(self, selector):
        return self.request("GET", "pods", params={"labelSelector": selector})["items"]

    def ready(self, selector):
        conditions = (
            one for pod in self.pods(selector) for one in pod["status"].get("conditions", ())
        )
        return any((one["type"], one["status"]) == ("Ready", "True") for one in conditions)

    def log(self, pod):
        answer = self._send("GET", f"pods/{pod}/log")
        return answer.content.decode() if answer.ok else ""

    def run(self, container, labels, **spec):
        """Run a pod to its end, and remove it. Returns whether it succeeded, and its log."""
        spec |= {"restartPolicy": "Never", "containers": [container | {"name": "main"}]}
        body = {"metadata": {"generateName": "task-", "labels": labels}, "spec": spec}
        pod = self.request("POST", "pods", json=body)
        name = pod["metadata"]["name"]
        while pod and pod["status"]["phase"] not in ("Succeeded", "Failed"):
            time.sleep(1)
            pod = self.request("GET", f"pods/{name}")
        log = self.log(name)
        self.request("DELETE", f"pods/{name}")
        return bool(pod) and pod["status"]["phase"] == "Succeeded", log

    def _send(self, method, path, **options):
        group = _GROUPS.get(path.partition("/")[0], "api/v1")
        url = f"https://{NODE}:6443/{group}/namespaces/{NAMESPACE}/{path}"
        return self._session.request(method, url, timeout=60, **options)

    def kubectl(self, *arguments, documents=(), check=True):
        process = subprocess.run(
            [tool("kubectl"), *map(str, arguments)],
            input=yaml.safe_dump_all(documents),
            env=os.environ | self.environment,
            capture_output=True,
            text=True,
        )
        assert not (check and process.returncode), process.stderr
        return process.stdout


@contextmanager
def node(image):
    """`image` is buildah's name for ours."""
    programs = _programs()
    layouts = (
        _export(image, f"docker.io/library/{DEFAULT_IMAGE}"),
        _export(_pause(programs), _PAUSE),
    )
    with private_network(), tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        ip("link add node0 up type bridge")
        ip(f"address add {NODE}/32 dev node0")
        _write_credentials(folder)
        settings = {
            "NODE": NODE,
            "PODS": "10.231.1.0/24",
            "SERVICES": "10.231.2.0/24",
            "IMAGES": str(_KEPT / "containerd"),
            "LAYOUTS": " ".join(map(str, layouts)),
            "PAUSE": _PAUSE,
            "PLUGINS": str(programs / "usr/lib/cni"),
        }
        kubernetes = Kubernetes(folder)
        isolate = "unshare", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"
        with Server(
            [*isolate, "bash", Path(__file__).with_name("node.sh")],
            lambda: " Ready" in kubernetes.kubectl("get", "nodes", check=False) or time.sleep(2),
            kubernetes.environment | settings,
            seconds=900,
            cwd=folder,
        ):
            kubernetes.kubectl("create", "namespace", NAMESPACE)
            yield kubernetes


def _programs():
    """Debian's, unpacked and not installed, since that would start their services."""
    if missing := [name for name in ("apt-get", "nft") if not shutil.which(name)]:
        pytest.skip(f"needs {missing[0]}; nft is in Debian's nftables")
    if not (folder := _KEPT / "programs").is_dir():
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run(["apt-get", "download", *_PACKAGES], cwd=scratch, check=True)
            folder.mkdir(parents=True)
            for package in Path(scratch).glob("*.deb"):
                subprocess.run(["dpkg", "--extract", package, folder], check=True)
    return folder


def _pause(programs):
    """The image of the process that holds a pod's namespaces."""
    container = buildah("from", "scratch")
    buildah("copy", container, programs / "usr/bin/catatonit", "/pause")
    buildah("config", '--entrypoint=["/pause", "-P"]', container)
    return buildah("commit", "--quiet", "--rm", "--timestamp=0", container, _PAUSE)


def _export(image, name):
    """As an OCI layout, from which containerd takes it under `name`."""
    layout = _KEPT / Path(name).name.partition(":")[0]  # Kept, with the layers that it has.
    buildah("push", "--quiet", "--disable-compression", image, f"oci:{layout}:{name}")
    return layout


def _write_credentials(folder):
    token = uuid.uuid4().hex
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out certificate -subj /CN=node"
    names = f"subjectAltName=IP:{NODE},IP:10.231.2.1,DNS:kubernetes.default"
    subprocess.run(
        ["openssl", *request.split(), "-addext", names], cwd=folder, check=True, capture_output=True
    )
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    cluster = {"server": f"https://{NODE}:6443", "certificate-authority": "certificate"}
    context = {"cluster": "node", "user": "admin", "namespace": NAMESPACE}
    config = {
        "clusters": [{"name": "node", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "node", "context": context}],
        "current-context": "node",
    }
    (folder / "kubeconfig").write_text(yaml.safe_dump(config))
