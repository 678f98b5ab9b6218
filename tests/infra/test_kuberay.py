"""What a job reads from Kubernetes on the head of the shipped RayCluster, which has no worker."""

import functools
import json

import pytest
from ray.autoscaler._private.kuberay import node_provider

from dfpn_components.cluster import kuberay
from dfpn_components.cluster.capacity import Shape
from dfpn_core.errors import UserError
from tests.infra.documents import below, named, output
from tests.support import cluster_nodes

pytestmark = pytest.mark.slow


@pytest.fixture
def on_head(kubectl, tmp_path, monkeypatch):
    """Gives this process what Kubernetes gives a pod. Returns a function that creates things."""
    options = dict(part[2:].partition("=")[::2] for part in kubectl[1:])
    for name, text in {"token": options["token"], "namespace": "kubeflow"}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(kuberay, "_NAMESPACE", tmp_path / "namespace")
    monkeypatch.setattr(node_provider, "IN_CLUSTER_TOKEN_PATH", tmp_path / "token")
    monkeypatch.setattr(
        node_provider, "KUBERAY_CA_CERT_PATH", f"{options['cache-dir']}/apiserver.crt"
    )
    url = functools.partial(node_provider.url_from_resource, kubernetes_host=options["server"])
    monkeypatch.setattr(node_provider, "url_from_resource", url)
    monkeypatch.setenv("RAY_CLUSTER_NAME", "dfpn")
    command = *kubectl, "--namespace=kubeflow"
    yield lambda *arguments, body=None: output(*command, *arguments, input=json.dumps(body))
    output(*command, "delete", "rayclusters,pods,serviceaccounts", "--all")


def test_capacity_is_what_the_autoscaler_may_start(on_head, manifests):
    cluster = named(manifests, "RayCluster")["dfpn"]
    assert below(cluster, "replicas") == [0]
    on_head("create", "--filename=-", body=cluster)
    has_gpus = "nvidia.com/gpu" in json.dumps(cluster)
    assert cluster_nodes().shape(2) == Shape(2, 7, int(has_gpus), teams=4 if has_gpus else 2)
    with pytest.raises(UserError, match=f"at most {8 if has_gpus else 28} on this cluster"):
        cluster_nodes().shape(29)


def test_what_keeps_workers_away_is_named(on_head):
    def add_pod(name, container, state):
        metadata = {"name": name, "labels": {"ray.io/cluster": "dfpn"}}
        spec = {"containers": [{"name": container, "image": "dfpn"}]}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
        on_head("create", "--filename=-", body=pod)
        status = {"status": {"containerStatuses": [{"name": container, "state": state}]}}
        on_head("patch", "pod", name, "--subresource=status", f"--patch={json.dumps(status)}")

    on_head("create", "serviceaccount", "default")
    add_pod("coming", "ray", {"waiting": {"reason": "ContainerCreating"}})
    assert kuberay.obstacle() is None
    add_pod("stuck", "ray", {"waiting": {"reason": "ErrImagePull", "message": "Not found"}})
    assert kuberay.obstacle() == "The pod stuck cannot start: Not found."
    add_pod("head", "autoscaler", {"terminated": {"reason": "OOMKilled", "exitCode": 137}})
    assert kuberay.obstacle().startswith("Ray's autoscaler has stopped (OOMKilled)")
