"""A Ray cluster's nodes, as a job that runs there sees them."""

import functools
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import yaml

from dfpn_components.cluster import kuberay
from dfpn_components.cluster.capacity import Capacity, NodeKind, Shape, fit, most_workers
from dfpn_components.cluster.gpus import require_cuda
from dfpn_components.cluster.heartbeat import Heartbeat
from dfpn_components.cluster.job_files import JobFiles
from dfpn_components.cluster.machines import Machines, R, T
from dfpn_components.events import Event
from dfpn_components.storage.workspace import Workspace

_OBSTACLE_GAP_S = 15


@dataclass(frozen=True)
class ClusterNodes(Machines):
    files: JobFiles

    def capacity(self) -> Capacity:
        if config := _autoscaler_config():
            head = config["head_node_type"]
            kinds = [
                _kind(kind.get("resources", {}), kind.get("max_workers", 0) + (name == head))
                for name, kind in config["available_node_types"].items()
            ]
            return Capacity(kinds, is_final=True)
        import ray

        self.connect()
        if not any(kind.cpus for kind in _joined()):
            self.events.note("The cluster has no worker yet; waiting for one.")
            ray.get(ray.remote(num_cpus=1)(lambda: None).remote())
        return Capacity(_joined(), is_final=False)

    def shape(self, workers: int) -> Shape:
        kinds, is_final = self.capacity()
        present = workers if is_final else min(workers, most_workers(kinds))
        if present < workers:
            self.events.note(
                f"The cluster has room for {present} of the {workers} workers so far. Training "
                "begins with those, and takes more as they join."
            )
        return fit(present, kinds, "on this cluster")._replace(workers=workers)

    def connect(self) -> None:
        import ray

        if not ray.is_initialized():
            ray.init(logging_level=logging.WARNING)

    def on_worker(self) -> Self:
        return replace(self, workspace=_workers_workspace(self.files))

    def map(
        self, task: Callable[[Machines, T], R], items: Iterable[T], whole_workers: bool = False
    ) -> Iterator[R]:
        import ray

        def on_worker(own: Callable[[Machines, T], R], item: T) -> R:
            return own(self.on_worker(), item)

        self.connect()
        shape = self.shape(1) if whole_workers else None
        needs: Any = {"num_cpus": shape.cpus, "num_gpus": shape.gpus} if shape else {}
        remote, shared = ray.remote(scheduling_strategy="SPREAD", **needs)(on_worker), ray.put(task)
        return map(ray.get, [remote.remote(shared, item) for item in items])

    def ray_train_options(self, shape: Shape, scratch: Path) -> tuple[Any, Any]:
        from dfpn_components.cluster.rendezvous import ClusterRendezvous

        # When a node is lost, as many go on as are left.
        workers = (1, shape.workers) if shape.workers > 1 else 1
        return workers, ClusterRendezvous(check=self.on_worker)

    def watcher(self) -> Heartbeat:
        return self.files.watcher(self.workspace.limits)

    @contextmanager
    def supervised(self) -> Iterator[None]:
        ended = threading.Event()
        for watch in self._end_when_abandoned, self._tell_obstacles:
            threading.Thread(target=watch, args=[ended]).start()
        try:
            yield
        finally:
            ended.set()

    def _end_when_abandoned(self, ended: threading.Event) -> None:
        """Training stops by itself after one limit, with a checkpoint. This ends all other work."""
        watcher = self.watcher()
        while not ended.wait(1):
            if watcher.silence_s() >= 3 * watcher.limit_s:
                print("No step has watched this job for a while, so it ends.", flush=True)
                os._exit(1)

    def _tell_obstacles(self, ended: threading.Event) -> None:
        told = None
        while not ended.wait(_OBSTACLE_GAP_S):
            if (obstacle := kuberay.obstacle()) != told:
                self.events.emit(Event(kind="obstacle", text=(told := obstacle) or ""))


@functools.cache
def _workers_workspace(files: JobFiles) -> Workspace:
    """The job's storage, with this node's own home."""
    import ray

    call = files.call(f"worker {socket.gethostname()}")
    if ray.get_gpu_ids():
        require_cuda()
    return Workspace.from_environment(call.storage, call.limits)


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
