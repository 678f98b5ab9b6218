"""A step's kernels, recorded once and replayed. Python launches them slower than a GPU runs."""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from dfpn_core.data.batches import Batch, HostBatch
from dfpn_core.models.contract import Losses
from dfpn_core.torch_internals import each

Forward = Callable[[HostBatch], Losses]

_STREAMS = 8


class RecordedPasses:
    """Stands in for a `forward` that never waits for the GPU, and for its backward pass.

    Each shape of batch has a recording. They share their memory, so one pass must end before the
    next begins.
    """

    def __init__(self, forward: Forward, parameters: Sequence[Tensor]) -> None:
        self._forward, self._parameters = forward, parameters
        self._pool = torch.cuda.graph_pool_handle()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}
        self._has_room: dict[torch.Size, bool] = {}

    def __call__(self, batch: HostBatch) -> Losses:
        shapes = tuple(tensor.shape for tensor in batch.tensors)
        if not self._has_room.get(images := batch.tensors.images.shape):
            losses = self._forward(batch)  # Kernels are chosen and compiled outside a recording.
            if images not in self._has_room:
                # Recordings never give their memory back, and validation needs some too.
                self._has_room[images] = (
                    torch.cuda.mem_get_info()[0] > torch.cuda.memory_allocated()
                )
            return losses
        if shapes not in self._recordings:
            self._recordings[shapes] = _Recording(
                self._forward, batch, self._parameters, self._pool
            )
        return self._recordings[shapes](batch)


class _Recording:
    """Two graphs, since workers exchange their counts between the forward and backward passes."""

    def __init__(
        self, forward: Forward, batch: HostBatch, parameters: Sequence[Tensor], pool: Any
    ) -> None:
        self._inputs = [torch.empty_like(tensor, device="cuda") for tensor in _tensors(batch)]
        self._forward, self._backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with _recording(self._forward, pool):
            losses = forward(HostBatch(Batch(*self._inputs[:-1]), self._inputs[-1], batch.colour))
            sums = torch.stack(list(losses.sums.values()))
        self._names, self._sums, self._counts = list(losses.sums), sums.detach(), losses.counts
        self._slopes = torch.empty_like(self._sums)
        with _recording(self._backward, pool):
            gradients = torch.autograd.grad(sums, parameters, self._slopes, materialize_grads=True)
            totals: list[Any] = [parameter.grad for parameter in parameters]
            each("add_", totals, list(gradients))

    def __call__(self, batch: HostBatch) -> Losses:
        for place, tensor in zip(self._inputs, _tensors(batch), strict=True):
            place.copy_(tensor, non_blocking=True)
        self._forward.replay()
        sums = self._sums.clone().requires_grad_()
        sums.register_hook(self._add_gradient)
        return Losses(dict(zip(self._names, sums, strict=True)), self._counts.clone())

    def _add_gradient(self, slopes: Tensor) -> None:
        self._slopes.copy_(slopes)
        self._backward.replay()


class RecordedTasks:
    """Runs independent tasks side by side. Each call must bring the same, on the same tensors."""

    def __init__(self) -> None:
        self._is_warm = False
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, tasks: Sequence[Callable[[], None]]) -> None:
        if not self._is_warm:
            self._is_warm = True
            in_turn(tasks)
            return
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with _recording(self._graph):
                _side_by_side(tasks)
        self._graph.replay()


def in_turn(tasks: Sequence[Callable[[], None]]) -> None:
    for task in tasks:
        task()


def _side_by_side(tasks: Sequence[Callable[[], None]]) -> None:
    main, streams = torch.cuda.current_stream(), [torch.cuda.Stream() for _ in range(_STREAMS)]
    for stream in streams:
        stream.wait_stream(main)
    for task, stream in zip(tasks, cycle(streams), strict=False):
        with torch.cuda.stream(stream):
            task()
    for stream in streams:
        main.wait_stream(stream)


def _recording(graph: torch.cuda.CUDAGraph, pool: Any = None) -> torch.cuda.graph:
    # The loader's threads go on pinning memory meanwhile.
    return torch.cuda.graph(graph, pool, capture_error_mode="thread_local")


def _tensors(batch: HostBatch) -> list[Tensor]:
    return [*batch.tensors, batch.colour_changes]
