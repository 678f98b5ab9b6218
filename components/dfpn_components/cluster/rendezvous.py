"""How Ray Train's workers form their process group."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray.train
import torch
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch.distributed import FileStore  # type: ignore[attr-defined]

from dfpn_components.cluster.ray_internals import torch_backend


@dataclass
class ClusterRendezvous(TorchConfig):
    """Ray's own way, after each worker's check: NCCL would fail first, and name no cause."""

    check: Callable[[], object] = bool

    @property
    def backend_cls(self) -> type[Backend]:
        return _CheckedBackend


class _CheckedBackend(torch_backend()):  # type: ignore[misc]
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(backend_config.check)
        super().on_start(worker_group, backend_config)


@dataclass
class FileRendezvous(TorchConfig):
    """On one machine. Ray's own way opens a port on every interface, and asks a name server."""

    folder: Path = Path()

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        # A new file for each start: restarted workers must not meet the dead ones' entries.
        worker_group.execute(_join, file=backend_config.folder / uuid.uuid4().hex)


def _join(file: Path) -> None:
    context = ray.train.get_context()
    torch.distributed.init_process_group(
        "nccl" if torch.cuda.is_available() else "gloo",
        store=FileStore(str(file), context.get_world_size()),
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
    )
