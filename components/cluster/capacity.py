"""What a worker gets, and whether as many as were asked for can ever exist."""

from collections.abc import Sequence
from typing import NamedTuple

from components.cluster.session import connected, in_job
from dfpn_core.errors import UserError
from dfpn_core.threads import usable_cores

_UNLIMITED = 10**6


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


def shape_of(workers: int) -> Shape:
    """On this machine, or in a job on its cluster."""
    if in_job():
        return fit(workers, node_kinds(), "on this cluster")
    import torch

    shape = fit(workers, [NodeKind(usable_cores(), torch.cuda.device_count(), 1)], "here")
    # A trial must round as a run in this process does, and that follows the threads.
    return shape._replace(cpus=min(shape.cpus, torch.get_num_threads()))


def fit(workers: int, kinds: Sequence[NodeKind], where: str) -> Shape:
    kinds = [kind for kind in kinds if kind.cpus and kind.most]
    if with_gpus := [kind for kind in kinds if kind.gpus]:
        what, most = "GPU", sum(kind.most * min(kind.gpus, kind.cpus) for kind in with_gpus)
    else:
        what, most = "CPU core", sum(kind.most * kind.cpus for kind in kinds)
    if workers > most:
        raise UserError(f"Each worker needs a {what}, so --workers can be at most {most} {where}.")
    if with_gpus:
        return Shape(workers, min(max(1, k.cpus // k.gpus) for k in with_gpus), 1, most // workers)

    def room(cpus: int) -> int:
        return sum(kind.most * (kind.cpus // cpus) for kind in kinds)

    # No more than the smallest node has, so that the run can go on wherever is left.
    cpus = max(n for n in range(1, min(kind.cpus for kind in kinds) + 1) if room(n) >= workers)
    return Shape(workers, cpus, 0, room(cpus) // workers)


def node_kinds() -> list[NodeKind]:
    """What an autoscaler may start; or else the nodes that have joined, lost ones included."""
    with connected():
        import ray
        from ray._private.state import state

        config = state.get_cluster_config()
        if config and config.node_group_configs:
            groups = [
                (g.resources, g.max_count if g.max_count >= 0 else _UNLIMITED)
                for g in config.node_group_configs
            ]
        else:
            by_address = {
                node["NodeManagerAddress"]: node
                for node in sorted(ray.nodes(), key=lambda n: n["Alive"])
            }
            groups = [(node["Resources"], 1) for node in by_address.values()]
    return [NodeKind(int(has.get("CPU", 0)), int(has.get("GPU", 0)), most) for has, most in groups]
