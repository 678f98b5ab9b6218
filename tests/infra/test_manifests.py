"""The manifests and the compiled graph, on a real kube-apiserver."""

import base64
import json
import os
import re
import shlex
import subprocess
from importlib.metadata import version

import pytest
import yaml

from dfpn.graph.pods import Placement, Pods
from dfpn.graph.retrain import compile_pipeline
from tests.infra.documents import ROOT, below, named, output
from tests.servers import tool

MANUAL = (ROOT / "docs/kubeflow.md").read_text()
KUBERAYS = {"dfpn-head-svc"}  # The operator makes it from the RayCluster's name.


@pytest.fixture
def dry_run(kubectl):
    options = (
        "--namespace=kubeflow",
        "--dry-run=server",
        "--validate=strict",
        "--warnings-as-errors",
    )
    return lambda documents: subprocess.run(
        [*kubectl, "create", *options, "-f-"],
        input=yaml.safe_dump_all(documents),
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
def test_the_manifests_and_rays_pods_pass_a_strict_dry_run(manifests, dry_run):
    # A CRD checks less of a pod than Kubernetes does when the operator makes it.
    templates = below(named(manifests, "RayCluster"), "template")
    pods = [
        {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": f"p{n}"}, "template": t}
        for n, t in enumerate(templates)
    ]
    process = dry_run(manifests + pods)
    assert (process.returncode, process.stdout.count("dry run")) == (0, len(manifests) + 2), (
        process.stderr
    )
    cluster = named(manifests, "RayCluster")["dfpn"]
    assert (
        "unknown field"
        in dry_run([cluster | {"spec": cluster["spec"] | {"rayVersoin": "1"}}]).stderr
    )


@pytest.mark.slow
def test_the_compiled_graph_passes_a_strict_dry_run(dry_run, tmp_path):
    compile_pipeline(tmp_path / "graph.yaml", Placement(Pods()), as_manifests=True)
    process = dry_run(list(yaml.safe_load_all((tmp_path / "graph.yaml").read_text())))
    assert (process.returncode, process.stdout.count("dry run")) == (0, 2), process.stderr


@pytest.mark.slow
def test_secrets_are_made_once(kubectl, tmp_path):
    (tmp_path / "kubectl").write_text(f'#!/bin/sh\nexec {shlex.join(kubectl)} "$@"')
    (tmp_path / "kubectl").chmod(0o755)
    variables = {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "AWS_ACCESS_KEY_ID": "a",
        "AWS_SECRET_ACCESS_KEY": "b/+=",
    }

    def made():
        output(ROOT / "infra/make-secrets", "kubeflow", env=os.environ | variables)
        secrets = json.loads(
            output(*kubectl, "get", "secrets", "--namespace=kubeflow", "--output=json")
        )
        return {one["metadata"]["name"]: one["data"] for one in secrets["items"]}

    temporary = os.environ | variables | {"AWS_SESSION_TOKEN": "for-an-hour"}
    refused = subprocess.run(
        [ROOT / "infra/make-secrets", "kubeflow"], env=temporary, capture_output=True, text=True
    )
    assert (refused.returncode, "keys are temporary" in refused.stderr) == (2, True)
    assert (first := made()) == made()
    assert (list(first["dfpn-ray"]), list(first["dfpn-postgres"])) == (["auth_token"], ["password"])
    assert base64.b64decode(first["dfpn-s3"]["AWS_SECRET_ACCESS_KEY"]) == b"b/+="


def test_what_is_referred_to_exists_or_is_a_documented_input(manifests, graph):
    settings, steps = named(manifests, "ConfigMap")["dfpn"]["data"], graph[1]
    assert not named(manifests, "Secret")
    secrets = [
        (one["name"], one.get("key", ""))
        for key in ("secretKeyRef", "secretRef")
        for one in below(manifests, key)
    ]
    secrets += [(name, "auth_token") for name in below(manifests, "secretName")]
    secrets += [
        (one["secretName"], key)
        for some in below(steps, "secretAsEnv")
        for one in some
        for key in below(one, "secretKey")
    ]
    for name, key in secrets:
        assert re.search(rf"(?m)^\| `{name}` \|.*{key}", MANUAL), (name, key)

    keys = [
        (one["name"], one["key"], one.get("optional"))
        for one in below(manifests, "configMapKeyRef")
    ]
    keys += [
        (one["configMapName"], *below(one, "configMapKey"), one.get("optional"))
        for some in below(steps, "configMapAsEnv")
        for one in some
    ]
    for name, key, optional in keys:
        assert (name, key in settings or bool(optional and key in MANUAL)) == ("dfpn", True), key

    assert set(below(manifests, "serviceAccountName")) == named(manifests, "ServiceAccount").keys()
    services = named(manifests, "Service")
    hosts = re.findall(r"(?:://|@)(dfpn-[\w-]+)(?::(\d+))?", json.dumps(manifests))
    for host, port in (one for one in hosts if one[0] not in KUBERAYS):
        assert not port or int(port) in below(services[host], "port")
    apps = {template["metadata"]["labels"]["app"] for template in below(manifests, "template")}
    policies = named(manifests, "NetworkPolicy").values()
    assert {one["spec"]["podSelector"]["matchLabels"]["app"] for one in policies} == apps
    assert set(below(manifests, "app")) == apps


def test_every_pod_is_probed_and_sized_and_rays_have_shared_memory_and_a_cache(manifests):
    for container in (one for some in below(manifests, "containers") for one in some):
        assert {"readinessProbe", "livenessProbe"} <= container.keys()
        assert {"cpu", "memory"} <= container["resources"]["requests"].keys()
        assert container["image"] == f"dfpn:{version('dfpn')}" or re.search(
            r":\D*\d", container["image"]
        )
    # Another team's Service named mlflow, ray or minio would set the variables of ours.
    assert {one["spec"].get("enableServiceLinks") for one in below(manifests, "template")} == {
        False
    }
    cluster = named(manifests, "RayCluster")["dfpn"]["spec"]
    assert (cluster["rayVersion"], cluster["authOptions"]["mode"]) == (version("ray"), "token")
    assert (cluster["enableInTreeAutoscaling"], below(cluster, "minReplicas")) == (True, [0])
    for pod in (template["spec"] for template in below(cluster, "template")):
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        mounts = {
            mount["mountPath"]: volumes[mount["name"]]
            for mount in pod["containers"][0]["volumeMounts"]
        }
        assert mounts["/dev/shm"]["emptyDir"]["medium"] == "Memory"
        assert "/var/cache/dfpn" in mounts


def test_compose_is_valid_needs_its_secrets_and_listens_on_loopback():
    command = (
        tool("docker-compose"),
        "--file",
        ROOT / "infra/compose.yaml",
        "--profile",
        "commands",
        "config",
        "--format",
        "json",
    )
    assert (
        "S3_SECRET"
        in subprocess.run(
            command,
            capture_output=True,
            text=True,
            env=os.environ | dict.fromkeys(["RAY_AUTH_TOKEN", "POSTGRES_PASSWORD"], "x"),
        ).stderr
    )
    secrets = dict.fromkeys(["S3_SECRET", "RAY_AUTH_TOKEN", "POSTGRES_PASSWORD"], "x")
    services = json.loads(output(*command, env=os.environ | secrets))["services"]
    assert {port.get("host_ip") for some in below(services, "ports") for port in some} == {
        "127.0.0.1"
    }
    assert int(services["ray"]["shm_size"]) > 2**30
