"""On a few cores, each thread takes its own part of the batch through its own detector.

Threads that share an operator wait for each other at its end, a thousand times a step, and so
for whichever has lost its core to another program. These meet only for the optimiser.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

from dfpn_core.device import Compute
from dfpn_core.models.contract import Detector
from dfpn_core.recipe import Recipe
from dfpn_core.torch_internals import each
from dfpn_core.training.gradient import flat_gradient
from dfpn_core.training.norms import ENOUGH_CROPS
from dfpn_core.training.team import Team

T = TypeVar("T")


def replica_count(recipe: Recipe, compute: Compute, team: Team) -> int:
    """One for each thread, if batch norm then still has enough crops in each."""
    threads = torch.get_num_threads()
    is_alone_on_a_cpu = compute.device.type == "cpu" and team.whole == 1
    # Neither a compiled network nor fp16's loss scaling is made for threads.
    is_plain = recipe.compile != "always" and compute.dtype != torch.float16
    may_split = recipe.model.replicable and not recipe.micro_batch
    has_enough = recipe.batch >= threads * ENOUGH_CROPS
    return threads if is_alone_on_a_cpu and is_plain and may_split and has_enough else 1


class Replicas:
    """A detector, and copies with the same weights in memory but gradients of their own."""

    def __init__(self, detector: Detector, count: int) -> None:
        self.detectors = [detector, *(_sharing_weights(detector) for _ in range(1, count))]
        self._gradients = list(map(flat_gradient, self.detectors))
        self._buffers = [list(one.buffers()) for one in self.detectors]
        self._pool = ThreadPoolExecutor(count) if count > 1 else None

    @contextmanager
    def step(self) -> Iterator[None]:
        """Gradients start at zero. Operators take one thread, as they will in the pool for good."""
        threads = torch.get_num_threads()
        try:
            if self._pool:
                torch.set_num_threads(1)
            each("zero_", self._gradients)
            for buffers in self._buffers[1:]:
                each("copy_", buffers, self._buffers[0])
            yield
        finally:
            if self._pool:
                torch.set_num_threads(threads)

    def run(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        """Within a step: tasks that do not depend on each other, at once."""
        return list((self._pool.map if self._pool else map)(lambda task: task(), tasks))

    def summed_gradient(self) -> torch.Tensor:
        """It becomes the first detector's."""
        first, *others = self._gradients
        for other in others:
            first.add_(other)
        return first


def _sharing_weights(detector: Detector) -> Detector:
    replica = copy.deepcopy(detector)
    for own, original in zip(replica.parameters(), detector.parameters(), strict=True):
        own.data = original.data
    return replica
