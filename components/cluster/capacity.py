"""What a worker gets, and whether as many as were asked for can ever exist."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from components.cluster import kuberay
from components.cluster.session import connected, in_job
from components.events import note
from components.gpus import require_cuda
from dfpn_core.errors import UserError
from dfpn_core.threads import usable_cores


class NodeKind(NamedTuple):
    cpus: int
    gpus: int
    most: int  # Nodes of this kind.


class Shape(NamedTuple):
    workers: int
    cpus: int  # Each.
    gpus: int  # Each: 1, or 0 where there are none.
    teams: int  # How many teams of this shape fit at once.

    @property
    def resources(self) -> dict[str, float]:
        return {"CPU": self.cpus} | ({"GPU": self.gpus} if self.gpus else {})


class Capacity(NamedTuple):
    kinds: list[NodeKind]
    is_final: bool  # Or else these are the nodes so far, and more may join.


def shape_of(workers: int) -> Shape:
    """On this machine, or in a job on its cluster."""
    if in_job():
        kinds, is_final = cluster_capacity()
        present = workers if is_final else min(workers, _most_workers(kinds))
        if present < workers:
            note(
                f"The cluster has room for {present} of the {workers} workers so far. Training "
                "begins with those, and takes more as they join."
            )
        return fit(present, kinds, "on this cluster")._replace(workers=workers)
    import torch

    if gpus := torch.cuda.device_count():
        require_cuda()
    shape = fit(workers, [NodeKind(usable_cores(), gpus, 1)], "here")
    # A trial must round as a run in this process does, and that follows the threads.
    return shape._replace(cpus=min(shape.cpus, torch.get_num_threads()))


def _most_workers(kinds: Sequence[NodeKind]) -> int:
    """One a GPU; or where there is none, one a core."""
    on_gpus = sum(kind.most * min(kind.gpus, kind.cpus) for kind in kinds)
    return on_gpus or sum(kind.most * kind.cpus for kind in kinds)


def fit(workers: int, kinds: Sequence[NodeKind], where: str) -> Shape:
    kinds = [kind for kind in kinds if kind.cpus and kind.most]
    with_gpus, most = [kind for kind in kinds if kind.gpus], _most_workers(kinds)
    if not most:
        raise UserError(f"No node {where} can take a worker. Add a worker group that has cores.")
    if workers > most:
        what = "GPU" if with_gpus else "CPU core"
        raise UserError(f"Each worker needs a {what}, so --workers can be at most {most} {where}.")
    if with_gpus:
        return Shape(workers, min(max(1, k.cpus // k.gpus) for k in with_gpus), 1, most // workers)

    def room(cpus: int) -> int:
        return sum(kind.most * (kind.cpus // cpus) for kind in kinds)

    # No more than the smallest node has, so that the run can go on wherever is left.
    cpus = max(n for n in range(1, min(kind.cpus for kind in kinds) + 1) if room(n) >= workers)
    return Shape(workers, cpus, 0, room(cpus) // workers)


def cluster_capacity() -> Capacity:
    if config := _autoscaler_config():
        head = config["head_node_type"]
        kinds = [
            _kind(kind.get("resources", {}), kind.get("max_workers", 0) + (name == head))
            for name, kind in config["available_node_types"].items()
        ]
        return Capacity(kinds, is_final=True)
    with connected():
        import ray

        if not any(kind.cpus for kind in _joined()):
            note("The cluster has no worker yet; waiting for one.")
            ray.get(ray.remote(num_cpus=1)(lambda: None).remote())
        return Capacity(_joined(), is_final=False)


def _autoscaler_config() -> dict[str, Any] | None:
    """KubeRay's, or the one that `ray up` leaves on its head. Ray itself tells a job of neither."""
    file = Path.home() / "ray_bootstrap_config.yaml"
    config = kuberay.autoscaler_config() or (file.is_file() and yaml.safe_load(file.read_bytes()))
    return config if config and "available_node_types" in config else None


def _joined() -> list[NodeKind]:
    """Lost nodes count, since they may come back."""
    import ray

    nodes = sorted(ray.nodes(), key=lambda node: node["Alive"])
    by_address = {node["NodeManagerAddress"]: node for node in nodes}
    return [_kind(node["Resources"], 1) for node in by_address.values()]


def _kind(resources: dict[str, float], most: int) -> NodeKind:
    return NodeKind(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), most)
