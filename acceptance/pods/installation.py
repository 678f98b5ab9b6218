"""The shipped CPU overlay with its MinIO, installed as the manual says, at sizes for two cores."""

import base64
import os
import re
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from urllib.parse import urlsplit

import yaml

from acceptance.image import CHECKOUT
from acceptance.pods.kuberay import HEADS, operator
from acceptance.pods.node import NAMESPACE, NODE
from tests.servers import Minio, postgres, tool, wait_until, webhook_server

_SMALL = {"requests": {"cpu": "10m", "memory": "100Mi"}, "limits": {"cpu": "1", "memory": "4Gi"}}


@contextmanager
def installed(kubernetes, real_data):
    """MinIO and PostgreSQL, whose images are in no reach, run beside the node."""
    kubectl, folder = kubernetes.kubectl, kubernetes.folder
    definition = f"--filename={real_data / 'schemas/crd-raycluster.yaml'}"
    kubectl("apply", "--server-side", definition)
    wait_until(lambda: kubectl("get", "--raw=/apis/ray.io/v1/rayclusters", check=False))
    # Another team's, which gives every later pod an MLFLOW_PORT.
    kubectl("create", "service", "clusterip", "mlflow", "--tcp=5000")
    with ExitStack() as stack:
        minio = stack.enter_context(Minio(folder / "s3", NODE))
        webhook = stack.enter_context(webhook_server(NODE))
        subprocess.run(
            [CHECKOUT / "infra/make-secrets", NAMESPACE],
            env=os.environ | kubernetes.environment | minio.environment,
            check=True,
        )
        kubectl("create", "secret", "generic", "dfpn-webhook", f"--from-literal=url={webhook.url}")
        password = kubernetes.request("GET", "secrets/dfpn-postgres")["data"]["password"]
        database = stack.enter_context(postgres(NODE, base64.b64decode(password).decode()))
        beside = {"dfpn-minio": minio.environment["AWS_ENDPOINT_URL"], "dfpn-postgres": database}
        documents = [new for old in _overlay(folder) for new in _fitted(old, beside)]
        kubectl("apply", "--filename=-", documents=documents)
        kuberay = stack.enter_context(operator(kubernetes))
        for selector in "app=dfpn-mlflow", HEADS:
            wait_until(lambda selector=selector: kubernetes.ready(selector), 400)
        yield SimpleNamespace(kubernetes=kubernetes, minio=minio, webhook=webhook, kuberay=kuberay)


def _overlay(folder):
    overlay = shutil.copytree(CHECKOUT / "infra/kubernetes", folder / "infra") / "overlays/cpu"
    file = overlay / "kustomization.yaml"
    file.write_text(re.sub(r"(?m)^# (components:|  - )", r"\1", file.read_text()))
    return yaml.safe_load_all(subprocess.check_output([tool("kustomize"), "build", overlay]))


def _fitted(document, beside):
    kind, name, spec = document["kind"], document["metadata"]["name"], document.get("spec")
    if name in beside and kind == "StatefulSet":
        return
    if name in beside and kind == "Service":
        del spec["selector"]
        yield {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [NODE]}],
            "ports": [{"name": spec["ports"][0]["name"], "port": urlsplit(beside[name]).port}],
        }
    elif kind == "ConfigMap":
        document["data"]["DFPN_CHECKPOINT_SECONDS"] = "5"
    elif kind == "Deployment":
        spec["template"]["spec"]["containers"][0]["resources"] = _SMALL
    elif kind == "RayCluster":
        spec["autoscalerOptions"] |= {"idleTimeoutSeconds": 45, "resources": _SMALL}
        spec["workerGroupSpecs"][0]["maxReplicas"] = 2
        for group in spec["headGroupSpec"], *spec["workerGroupSpecs"]:
            group["template"]["spec"]["containers"][0]["resources"] = _SMALL
            group["rayStartParams"]["object-store-memory"] = "200000000"
    yield document
