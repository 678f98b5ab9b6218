"""What a job's function is given: the cores and GPUs that it may use, and its storage."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from dfpn_components.cluster.capacity import Capacity, NodeKind, Shape, fit
from dfpn_components.cluster.gpus import require_cuda
from dfpn_components.cluster.heartbeat import Heartbeat
from dfpn_components.cluster.processes import end_with_parent
from dfpn_components.events import Events
from dfpn_components.storage.workspace import Workspace
from dfpn_core.threads import usable_cores

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class Machines(ABC):
    workspace: Workspace
    events: Events

    @abstractmethod
    def capacity(self) -> Capacity: ...

    @abstractmethod
    def shape(self, workers: int) -> Shape: ...

    @abstractmethod
    def connect(self) -> None:
        """To Ray, unless this process is connected."""

    @abstractmethod
    def on_worker(self) -> Self:
        """As one of Ray's workers sees them. It refuses work that its node could not do rightly."""

    @abstractmethod
    def map(
        self, task: Callable[["Machines", T], R], items: Iterable[T], whole_workers: bool = False
    ) -> Iterator[R]:
        """In order. Each task gets a core, or all that a worker of a training has."""

    @abstractmethod
    def ray_train_options(self, shape: Shape, scratch: Path) -> tuple[Any, Any] | None:
        """Its `num_workers` and `torch_config`. None if this process can train by itself."""

    @abstractmethod
    def watcher(self) -> Heartbeat | None:
        """Of the step that waits for the job, if that can die alone."""

    @abstractmethod
    def supervised(self) -> AbstractContextManager[None]:
        """For a job's own process: it ends once nobody waits for it."""


@dataclass(frozen=True)
class ThisMachine(Machines):
    users_home: Path | None = None  # In a process whose HOME is the private Ray's.

    def capacity(self) -> Capacity:
        import torch

        if gpus := torch.cuda.device_count():
            require_cuda()
        return Capacity([NodeKind(usable_cores(), gpus, 1)], is_final=True)

    def shape(self, workers: int) -> Shape:
        import torch

        shape = fit(workers, self.capacity().kinds, "here")
        # A trial must round as a run in this process does, and that follows the threads.
        return shape._replace(cpus=min(shape.cpus, torch.get_num_threads()))

    def connect(self) -> None:
        import ray

        assert self.users_home, "Only a job that needs_ray has the settings of a private Ray."
        if not ray.is_initialized():
            os.environ["HOME"] = str(Path.cwd())  # For as long as Ray starts its processes.
            ray.init(
                address="local",
                num_cpus=usable_cores(),
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.ERROR,
            )
            self.on_worker()

    def on_worker(self) -> Self:
        if self.users_home:  # It has the user's credentials and caches.
            os.environ["HOME"] = str(self.users_home)
        return self

    def map(
        self, task: Callable[[Machines, T], R], items: Iterable[T], whole_workers: bool = False
    ) -> Iterator[R]:
        return (task(self, item) for item in items)

    def ray_train_options(self, shape: Shape, scratch: Path) -> tuple[Any, Any] | None:
        if shape.workers == 1:
            return None
        from dfpn_components.cluster.rendezvous import FileRendezvous

        return shape.workers, FileRendezvous(folder=scratch)

    def watcher(self) -> None:
        return None

    @contextmanager
    def supervised(self) -> Iterator[None]:
        end_with_parent()
        self.on_worker()
        yield
