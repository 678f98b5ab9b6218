"""A CPU step on single-threaded lanes, which meet three times a step.

Threads that share each operator meet thousands of times, and every time all wait for the one
whose core another program holds.
"""

import copy
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from operator import call
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from dfpn_core.data.batches import HostBatch
from dfpn_core.device import Compute
from dfpn_core.models.contract import Detector, Losses
from dfpn_core.recipe import Recipe
from dfpn_core.torch_internals import each
from dfpn_core.training.norms import ENOUGH_CROPS
from dfpn_core.training.team import Team

R = TypeVar("R")


def lane_count(recipe: Recipe, compute: Compute, team: Team) -> int:
    """One a thread, if each then has enough crops for its batch norms. Or else 1."""
    threads, crops = torch.get_num_threads(), min(map(len, team.share(recipe)))
    suits = compute.device.type == "cpu" and recipe.compile != "always"
    return threads if suits and crops >= threads * ENOUGH_CROPS else 1


@contextmanager
def single_threaded(lanes: int) -> Iterator[None]:
    """Where there are several lanes, so is the work between their tasks."""
    threads = torch.get_num_threads()
    if lanes == 1:
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def in_lanes(lanes: int, tasks: Iterable[Callable[[], R]]) -> list[R]:
    if lanes == 1:
        return list(map(call, tasks))
    with single_threaded(lanes):
        return list(_pool(lanes).map(call, tasks))


@functools.cache
def _pool(lanes: int) -> ThreadPoolExecutor:
    """Its threads stay, since each keeps the kernels that it has built."""
    return ThreadPoolExecutor(lanes, initializer=torch.set_num_threads, initargs=(1,))


class SplitPasses:
    """Stands in for a `forward` and its backward pass, and gives each lane a part of the crops."""

    def __init__(
        self, forward: Callable[[Detector, HostBatch], Losses], detector: Detector, lanes: int
    ) -> None:
        self._forward, self._lanes = forward, lanes
        self._parameters = [one for one in detector.parameters() if one.requires_grad]
        # The copies share its parameters. The statistics that they gather go unused.
        shared: dict[int, Any] = {id(one): one for one in detector.parameters()}
        self._detectors = [
            detector,
            *(copy.deepcopy(detector, dict(shared)) for _ in range(1, lanes)),
        ]

    def __call__(self, batch: HostBatch) -> Losses:
        crops = len(batch.colour_changes)
        cuts = np.linspace(0, crops, min(self._lanes, crops) + 1, dtype=int).tolist()
        parts = in_lanes(
            self._lanes,
            (
                functools.partial(self._forward, detector, batch.part(*ends))
                for detector, ends in zip(self._detectors, pairwise(cuts), strict=False)
            ),
        )
        own_sums = [torch.stack(list(part.sums.values())) for part in parts]
        sums = torch.stack(own_sums).detach().sum(dim=0).requires_grad_()
        sums.register_hook(functools.partial(self._add_gradient, own_sums))
        counts = torch.stack([part.counts for part in parts]).sum(dim=0)
        return Losses(dict(zip(parts[0].sums, sums, strict=True)), counts)

    def _add_gradient(self, own_sums: Sequence[Tensor], slopes: Tensor) -> None:
        backward = functools.partial(torch.autograd.grad, materialize_grads=True)
        tasks = (functools.partial(backward, own, self._parameters, slopes) for own in own_sums)
        totals: list[Any] = [parameter.grad for parameter in self._parameters]
        for gradients in in_lanes(self._lanes, tasks):  # In one order, so that a run repeats.
            each("add_", totals, list(gradients))
