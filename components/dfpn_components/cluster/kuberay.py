"""What Kubernetes tells a job on a KubeRay head, through the role that its autoscaler has."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dfpn_components.cluster.ray_internals import autoscaler_config_of, kubernetes_client

_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_ON_ITS_WAY = "ContainerCreating", "PodInitializing"


def autoscaler_config() -> dict[str, Any] | None:
    """The RayCluster's groups as Ray's autoscaler understands them, if they can be read."""
    if not (cluster := _get("rayclusters/{}")):
        return None
    groups = cluster["spec"].get("workerGroupSpecs", [])
    cluster["spec"]["workerGroupSpecs"] = [group for group in groups if not group.get("suspend")]
    return autoscaler_config_of(cluster)


def autoscaler_fault() -> str | None:
    return next(filter(None, map(_autoscaler_fault, _pods())), None)


def obstacle() -> str | None:
    """Why workers do not come, where Kubernetes knows."""
    pods = _pods()
    causes = [*map(_autoscaler_fault, pods), *(why for pod in pods for why in _stuck(pod))]
    return next(filter(None, causes), None)


def _autoscaler_fault(pod: dict[str, Any]) -> str | None:
    """KubeRay replaces a head only when Ray's own container ends."""
    for container in pod["status"].get("containerStatuses", ()):
        ended = container["state"].get("terminated") or container["lastState"].get("terminated")
        if container["name"] == "autoscaler" and ended and "running" not in container["state"]:
            name = pod["metadata"]["name"]
            return (
                f"Ray's autoscaler has stopped ({ended['reason']}), so no worker can start. Read "
                f"`kubectl logs {name} -c autoscaler`, then `kubectl delete pod {name}`."
            )
    return None


def _stuck(pod: dict[str, Any]) -> Iterator[str]:
    status = pod["status"]
    containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    states = [one["state"].get("waiting") for one in containers]
    states += [one for one in status.get("conditions", ()) if one.get("reason") == "Unschedulable"]
    for state in states:
        if state and state.get("reason") not in _ON_ITS_WAY:
            cause = state.get("message") or state.get("reason", "")
            yield f"The pod {pod['metadata']['name']} cannot start: {cause.rstrip('.')}."


def _pods() -> list[dict[str, Any]]:
    return list((_get("pods?labelSelector=ray.io/cluster={}") or {}).get("items", ()))


def _get(path: str) -> dict[str, Any] | None:
    """`path` has a place for the cluster's name."""
    if not (cluster := os.environ.get("RAY_CLUSTER_NAME")):
        return None
    try:
        return dict(kubernetes_client(_NAMESPACE.read_text()).get(path.format(cluster)))
    except OSError:  # A head without an autoscaler has no role.
        return None
