"""A stand-in for KubeRay's operator: it keeps a RayCluster's pods as that asks.

Ray's own autoscaler runs beside the head, and says how many workers there should be.
"""

import copy
import threading
from contextlib import contextmanager
from types import SimpleNamespace

from kubernetes.utils import parse_quantity

from acceptance.pods.node import NAMESPACE

HEADS, WORKERS = "ray.io/node-type=head", "ray.io/node-type=worker"
_HEAD_ADDRESS = f"dfpn-head-svc.{NAMESPACE}.svc.cluster.local:6379"
_SHELL = ["/bin/bash", "-c", "--"]


@contextmanager
def operator(kubernetes):
    cluster = kubernetes.request("GET", "rayclusters/dfpn")
    account = cluster["spec"]["headGroupSpec"]["template"]["spec"]["serviceAccountName"]
    rights = "--verb=get,list,watch,patch", "--resource=pods,rayclusters.ray.io"
    kubernetes.kubectl("create", "role", "dfpn", *rights)
    binding = "--role=dfpn", f"--serviceaccount={NAMESPACE}:{account}"
    kubernetes.kubectl("create", "rolebinding", "dfpn", *binding)
    service = {
        "clusterIP": "None",
        "publishNotReadyAddresses": True,
        "selector": {"ray.io/node-type": "head"},
        "ports": [{"name": "dashboard", "port": 8265}],
    }
    body = {"metadata": {"name": "dfpn-head-svc"}, "spec": service}
    kubernetes.request("POST", "services", json=body)

    def run():
        while not stopped.wait(2):
            _reconcile(kubernetes, knobs.second_workers_node)

    # A test may hold back every worker but the first, until a node has these labels.
    knobs = SimpleNamespace(second_workers_node={})
    stopped, thread = threading.Event(), threading.Thread(target=run)
    thread.start()
    try:
        yield knobs
    finally:
        stopped.set()
        thread.join()


def _reconcile(kubernetes, second_workers_node):
    spec = kubernetes.request("GET", "rayclusters/dfpn")["spec"]
    (group,) = spec["workerGroupSpecs"]
    doomed = group.get("scaleStrategy", {}).get("workersToDelete", [])
    for selector, wanted, own in (
        (HEADS, 1, spec["headGroupSpec"]),
        (WORKERS, min(group["replicas"], group["maxReplicas"]), group),
    ):
        pods = kubernetes.pods(selector)
        for pod in pods:
            if pod["metadata"]["name"] in doomed or _has_ended(pod):
                kubernetes.request("DELETE", f"pods/{pod['metadata']['name']}")
        for number in range(len(pods), wanted):
            pod = _pod(spec, own)
            pod["spec"]["nodeSelector"] = second_workers_node if number else {}
            kubernetes.request("POST", "pods", json=pod)


def _has_ended(pod):
    states = {one["name"]: one["state"] for one in pod["status"].get("containerStatuses", ())}
    return "terminated" in states.get("ray", ()) or pod["status"]["phase"] == "Failed"


def _pod(spec, group):
    is_head, pod = "groupName" not in group, copy.deepcopy(group["template"])
    name, (ray,) = group.get("groupName", "headgroup"), pod["spec"]["containers"]
    limits = ray["resources"]["limits"]
    cpus, memory = (int(parse_quantity(limits[key])) for key in ("cpu", "memory"))
    options = {"num-cpus": cpus, "memory": memory}
    options |= {"dashboard-agent-listen-port": 52365} | group["rayStartParams"]
    role = "--head --no-monitor" if is_head else f"--address={_HEAD_ADDRESS}"
    flags = " ".join(f"--{key}={value}" for key, value in options.items())
    ray |= {"command": _SHELL, "args": [f"ulimit -n 65536; ray start {role} --block {flags}"]}

    token = {"secretKeyRef": {"name": spec["authOptions"]["secretName"], "key": "auth_token"}}
    shared = [
        *_variables(RAY_AUTH_MODE="token", RAY_CLUSTER_NAME="dfpn"),
        {"name": "RAY_AUTH_TOKEN", "valueFrom": token},
    ]
    ray["env"] += [
        *shared,
        *_variables(RAY_ADDRESS="127.0.0.1:6379" if is_head else _HEAD_ADDRESS),
        *_variables(RAY_NODE_TYPE_NAME=name),
        _own_name("RAY_CLOUD_INSTANCE_ID"),
    ]
    if is_head:
        _add_autoscaler(pod, ray, spec["autoscalerOptions"], shared)
    else:
        wait = f"until ray health-check --address {_HEAD_ADDRESS}; do sleep 5; done"
        own = {key: ray[key] for key in ("image", "command", "env", "securityContext")}
        pod["spec"]["initContainers"] = [own | {"name": "wait-gcs-ready", "args": [wait]}]
    kind = "head" if is_head else "worker"
    labels = {"ray.io/cluster": "dfpn", "ray.io/node-type": kind, "ray.io/group": name}
    pod["metadata"] = {
        "generateName": f"dfpn-{kind}-",
        "labels": pod["metadata"]["labels"] | labels,
    }
    return pod


def _add_autoscaler(pod, ray, options, shared):
    logs = {"name": "ray-logs", "mountPath": "/tmp/ray"}
    ray["env"] += _variables(RAY_enable_autoscaler_v2="true")
    ray["volumeMounts"].append(logs)
    pod["spec"]["volumes"].append({"name": "ray-logs", "emptyDir": {}})
    pod["spec"]["containers"].append(
        {
            "name": "autoscaler",
            "image": ray["image"],
            "command": _SHELL,
            "args": [f"ray kuberay-autoscaler --cluster-name dfpn --cluster-namespace {NAMESPACE}"],
            "env": [*shared, _own_name("RAY_HEAD_POD_NAME")],
            "resources": options["resources"],
            "securityContext": options["securityContext"],
            "volumeMounts": [logs],
        }
    )


def _variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def _own_name(variable):
    return {"name": variable, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
