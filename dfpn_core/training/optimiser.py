"""The optimisers that a recipe asks for."""

import torch
from torch import nn

from dfpn_core.device import Compute
from dfpn_core.recipe import OptimiserSettings
from dfpn_core.training.muon import Muon, TaskRunner

_NARROWEST_MATRIX = 16  # The first layer and narrow output layers are better off with AdamW.


def build_optimisers(
    network: nn.Module, settings: OptimiserSettings, compute: Compute, run: TaskRunner
) -> list[torch.optim.Optimizer]:
    weights = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    biases_and_norms = [parameter for parameter in network.parameters() if parameter.ndim <= 1]
    decay = settings.weight_decay
    rest = {"params": biases_and_norms, "weight_decay": decay * settings.decay_biases_and_norms}
    groups = [{"params": weights, "weight_decay": decay}, rest]
    if settings.kind == "sgd":
        sgd = torch.optim.SGD(groups, settings.rate, settings.momentum, fused=True)
        # The fused kernel leaves these unset if fp16's loss scaling skips its first step.
        for parameter in network.parameters():
            sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return [sgd]

    others: list[torch.optim.Optimizer] = []
    if settings.kind == "muon":
        hidden = [weight for weight in weights if min(weight.shape[:2]) >= _NARROWEST_MATRIX]
        edges = [weight for weight in weights if min(weight.shape[:2]) < _NARROWEST_MATRIX]
        groups = [{"params": edges, "weight_decay": 0.0}, rest]
        dtype = compute.dtype if compute.dtype == torch.bfloat16 else torch.float32
        others.append(Muon(hidden, settings.rate, decay, dtype, run))
    adam = torch.optim.Adam if settings.kind == "adam" else torch.optim.AdamW
    return [adam(groups, settings.rate, betas=(settings.momentum, 0.999), fused=True), *others]
