"""The workers of one run. Alone, each collective does nothing."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from torch import Tensor, distributed

from dfpn_core.recipe import Recipe

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    group: distributed.ProcessGroup | None = None
    full_size: int = 1  # How many were asked for.

    @property
    def size(self) -> int:
        return 1 if self.group is None else self.group.size()

    @property
    def whole(self) -> int:
        """Its size once everyone is there."""
        return max(self.size, self.full_size)

    @property
    def rank(self) -> int:
        return 0 if self.group is None else self.group.rank()

    @property
    def is_leader(self) -> bool:
        return self.rank == 0

    def sum(self, tensor: Tensor) -> Tensor:
        return self.sum_in_place(tensor.clone()) if self.size > 1 else tensor

    def sum_in_place(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(tensor, group=self.group)
        return tensor

    def gather(self, value: T) -> list[T]:
        """Every worker's `value`, by rank."""
        values: list[Any] = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, group=self.group)
        return values

    def broadcast(self, decide: Callable[[], T]) -> T:
        """What the leader decides."""
        decisions: list[Any] = self.gather(decide() if self.is_leader else None)
        return cast(T, decisions[0])

    def copy_from_leader(self, tensor: Tensor) -> None:
        if self.size > 1:
            distributed.broadcast(tensor, group=self.group, group_src=0)

    def share(self, recipe: Recipe, as_if_whole: bool = False) -> list[list[int]]:
        """This worker's slots of the global batch, as one list for each forward pass.

        All workers make equally many passes, so a list is empty when slots run out. Slots are
        dealt in turn, since neighbours read alike images and would bias a pass's batch norm.
        """
        size = self.whole if as_if_whole else self.size
        passes = size * passes_a_step(recipe, size)
        firsts = range(self.rank, passes, size)
        return [list(range(first, recipe.global_batch, passes)) for first in firsts]

    def __deepcopy__(self, _: object) -> "Team":
        return self  # A copy of a detector has the same team.


def passes_a_step(recipe: Recipe, workers: int) -> int:
    """For each worker. No pass is larger than a lone worker's would be."""
    return math.ceil(recipe.global_batch / (workers * (recipe.micro_batch or recipe.batch)))
