"""Muon: momentum whose update of each weight matrix is made orthogonal.

torch's own takes only two-dimensional weights, and takes them one at a time.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from dfpn_core.torch_internals import each
from dfpn_core.training.cuda_graphs import in_turn

TaskRunner = Callable[[Sequence[Callable[[], None]]], object]

_MOMENTUM = 0.95
# Five rounds of this Newton-Schulz polynomial bring every singular value near 1.
_ROUNDS, _A, _B, _C = 5, 3.4445, -4.775, 2.0315
_ADAMW_RMS = 0.2  # Updates are scaled to it, so that AdamW's rates and decays carry over.


class Muon(torch.optim.Optimizer):
    def __init__(
        self,
        weights: Iterable[Tensor],
        rate: float,
        weight_decay: float,
        dtype: torch.dtype,
        run: TaskRunner = in_turn,
    ) -> None:
        """`run` gets a task for each shape of weight. It may record them as a CUDA graph."""
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        super().__init__(
            [{"params": alike} for alike in by_shape.values()],
            {"lr": rate, "weight_decay": weight_decay},
        )
        self._dtype, self._run = dtype, run
        # A number would be fixed in the graph.
        self._rate = self.param_groups[0]["params"][0].new_zeros(())

    def step(self, closure: Callable[[], float] | None = None) -> Any:
        self._rate.fill_(self.param_groups[0]["lr"])
        self._run([partial(self._update, group) for group in self.param_groups])

    @torch.no_grad()
    def _update(self, group: dict[str, Any]) -> None:
        # With the input channels last, a kernel is a matrix as it lies in memory.
        weights = [weight.movedim(1, -1) for weight in group["params"]]
        gradients = torch.stack([w.grad.movedim(1, -1).flatten(1) for w in group["params"]])
        state = self.state[group["params"][0]]
        if not state:
            state["momenta"] = torch.zeros_like(gradients)
        momenta = state["momenta"].lerp_(gradients, 1 - _MOMENTUM)
        directions = orthogonalised(gradients.lerp_(momenta, _MOMENTUM).to(self._dtype))
        size = self._rate * (_ADAMW_RMS * max(directions.shape[1:]) ** 0.5)
        updates = gradients.copy_(directions).mul_(size)
        each("mul_", weights, 1 - self._rate * group["weight_decay"])
        each("sub_", weights, list(updates.view(-1, *weights[0].shape)))


def orthogonalised(matrices: Tensor) -> Tensor:
    """(N, rows, columns), each with its singular vectors kept and its singular values near 1."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if is_tall else matrices
    x = x / x.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ROUNDS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C), x, beta=_A)
    return x.mT if is_tall else x
