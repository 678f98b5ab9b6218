import re
import shutil
import subprocess

import pytest
import yaml

from dfpn.graph.pods import Placement, Pods
from dfpn.graph.retrain import compile_pipeline
from tests.infra.documents import ROOT, output
from tests.servers import Server, free_port, tool, wait_until


@pytest.fixture(scope="session", params=["cpu", "gpu", "gpu with minio", "gpu-8"])
def manifests(request, tmp_path_factory):
    folder = shutil.copytree(ROOT / "infra/kubernetes", tmp_path_factory.mktemp("infra") / "k")
    overlay = folder / "overlays" / request.param.split()[0]
    if "minio" in request.param:
        text = (overlay / "kustomization.yaml").read_text()
        (overlay / "kustomization.yaml").write_text(
            re.sub(r"(?m)^# (components:|  - )", r"\1", text)
        )
    text = output(tool("kustomize"), "build", overlay)
    assert ("dfpn-minio" in text) == ("minio" in request.param)
    assert ("nvidia.com/gpu" in text) == ("gpu" in request.param)
    return list(yaml.safe_load_all(text))


@pytest.fixture(scope="session")
def graph(tmp_path_factory):
    compile_pipeline(
        file := tmp_path_factory.mktemp("graph") / "graph.yaml", Placement(Pods("fleet:1"))
    )
    spec, platform = yaml.safe_load_all(file.read_text())
    return spec, platform["platforms"]["kubernetes"]


@pytest.fixture(scope="session")
def kubectl(real_data, tmp_path_factory):
    """The command, for a server that has the CRDs."""
    folder = tmp_path_factory.mktemp("kubernetes")
    port, peers, api = (free_port() for _ in range(3))
    etcd, peer = f"http://127.0.0.1:{port}", f"http://127.0.0.1:{peers}"
    (folder / "tokens").write_text("token,admin,1,system:masters\n")
    output(tool("openssl"), "genrsa", "-out", folder / "key", 2048)
    kubectl = (
        tool("kubectl"),
        f"--server=https://127.0.0.1:{api}",
        "--token=token",
        "--insecure-skip-tls-verify",
        f"--cache-dir={folder}",
        "--kubeconfig=/dev/null",
    )
    store = [
        tool("etcd"),
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={etcd}",
        f"--advertise-client-urls={etcd}",
        f"--listen-peer-urls={peer}",
    ]
    server = [
        tool("kube-apiserver"),
        f"--etcd-servers={etcd}",
        f"--secure-port={api}",
        f"--cert-dir={folder}",
        f"--token-auth-file={folder}/tokens",
    ]
    server += [
        "--bind-address=127.0.0.1",
        "--advertise-address=192.0.2.1",
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.0.0.0/24",
    ]
    server += [f"--service-account-{key}-file={folder}/key" for key in ("key", "signing-key")] + [
        "--service-account-issuer=test"
    ]

    def is_ready():
        return not subprocess.run(
            [*kubectl, "get", "--raw=/readyz"], capture_output=True
        ).returncode

    with Server(store, lambda: True), Server(server, is_ready):
        crds = [f"-f{file}" for file in real_data.glob("schemas/crd-*.yaml")]
        output(*kubectl, "apply", "--server-side", *crds)
        # It fails at once on a CRD that has no status yet.
        wait = [*kubectl, "wait", "--for=condition=established", *crds]
        wait_until(lambda: not subprocess.run(wait, capture_output=True).returncode)
        output(*kubectl, "create", "namespace", "kubeflow")
        output(
            *kubectl, "label", "namespace", "kubeflow", "pod-security.kubernetes.io/warn=restricted"
        )
        yield kubectl
