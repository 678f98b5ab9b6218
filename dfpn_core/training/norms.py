"""Batch norm that never takes its statistics from a handful of crops."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from dfpn_core.recipe import Recipe
from dfpn_core.training.team import Team, passes_a_step

ENOUGH_CROPS = 8
_OVER_PIXELS = 0, 2, 3


def fit_norms(network: nn.Module, recipe: Recipe, team: Team) -> None:
    """Small passes are normalised together. If all are still few, learnt statistics stay fixed."""
    together = recipe.global_batch // passes_a_step(recipe, team.size)
    enough = min(recipe.batch, ENOUGH_CROPS)
    are_few, are_joined = together < enough, team.size > 1 and together // team.size < enough
    has_images = bool(team.share(recipe)[0])  # Or else its pass only keeps it in step.
    for name, norm in list(network.named_modules()):
        if type(norm) is not nn.BatchNorm2d:
            continue
        if are_few and norm.get_buffer("running_var").ne(1).any():
            network.set_submodule(name, _FixedNorm(norm).eval())
        elif are_joined:
            network.set_submodule(name, _TeamNorm(norm, team, has_images))


def has_team_norms(network: nn.Module) -> bool:
    return any(isinstance(module, _TeamNorm) for module in network.modules())


class _Replacement(nn.BatchNorm2d):
    """It has a batch norm's weights and keys, so a checkpoint suits any team."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__(norm.num_features, norm.eps, norm.momentum)
        self.load_state_dict(norm.state_dict())


class _FixedNorm(_Replacement):
    def train(self, mode: bool = True) -> Self:
        return super().train(False)


class _TeamNorm(_Replacement):
    """torch's `SyncBatchNorm` needs a GPU, and makes the host wait at every layer."""

    def __init__(self, norm: nn.BatchNorm2d, team: Team, counts: bool) -> None:
        super().__init__(norm)
        self._team, self._counts = team, counts

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return super().forward(x)
        with torch.no_grad():
            own_variance, own_mean = torch.var_mean(x.float(), _OVER_PIXELS, correction=0)
            own = own_mean.double()
            moments = torch.stack([torch.ones_like(own), own, own_variance + own**2])
            pixels = x.numel() // x.shape[1] if self._counts else 0
            count, first, second = self._team.sum(moments * pixels)
            mean, variance = (
                (first / count).float(),
                (second / count - (first / count) ** 2).float(),
            )
            self.num_batches_tracked += 1
            share = self.momentum or 1 / self.num_batches_tracked
            self.running_mean.lerp_(mean, share)
            self.running_var.lerp_(variance * (count / (count - 1).clamp(min=1)).float(), share)
        statistics = mean, (variance + self.eps).rsqrt(), count.float()
        if not self._counts:  # The others' gradients must not flow into this worker's layers.
            x = x.detach() + 0 * x
        normalised: Tensor = _Normalise.apply(x, self.weight, self.bias, *statistics, self._team)
        return normalised


class _Normalise(torch.autograd.Function):
    """By statistics of all the team's inputs, through which each worker's gradient flows."""

    @staticmethod
    def forward(
        context: Any,
        x: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        scale: Tensor,
        count: Tensor,
        team: Team,
    ) -> Tensor:
        context.save_for_backward(x, weight, mean, scale, count)
        context.team, slope = team, weight * scale
        return torch.addcmul(_per_map(bias - mean * slope), x, _per_map(slope)).to(x.dtype)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, mean, scale, count = context.saved_tensors
        gradient, standard = gradients[0].float(), (x - _per_map(mean)) * _per_map(scale)
        of_bias, of_weight = gradient.sum(_OVER_PIXELS), (gradient * standard).sum(_OVER_PIXELS)
        shift, stretch = context.team.sum(torch.stack([of_bias, of_weight])) / count
        of_x = (gradient - _per_map(shift) - standard * _per_map(stretch)) * _per_map(
            weight * scale
        )
        return of_x.to(x.dtype), of_weight, of_bias, None, None, None, None


def _per_map(values: Tensor) -> Tensor:
    return values[:, None, None]
