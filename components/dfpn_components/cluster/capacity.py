"""What a worker gets, and whether as many as were asked for can ever exist."""

from collections.abc import Sequence
from typing import NamedTuple

from dfpn_core.errors import UserError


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


def most_workers(kinds: Sequence[NodeKind]) -> int:
    """One a GPU; or where there is none, one a core."""
    on_gpus = sum(kind.most * min(kind.gpus, kind.cpus) for kind in kinds)
    return on_gpus or sum(kind.most * kind.cpus for kind in kinds)


def fit(workers: int, kinds: Sequence[NodeKind], where: str) -> Shape:
    kinds = [kind for kind in kinds if kind.cpus and kind.most]
    with_gpus, most = [kind for kind in kinds if kind.gpus], most_workers(kinds)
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
