"""The fused optimiser that a recipe asks for."""

import torch
from torch import nn

from dfpn_core.recipe import OptimiserSettings


def build_optimiser(network: nn.Module, settings: OptimiserSettings) -> torch.optim.Optimizer:
    weights = [parameter for parameter in network.parameters() if parameter.ndim > 1]
    biases_and_norms = [parameter for parameter in network.parameters() if parameter.ndim <= 1]
    decay = settings.weight_decay
    groups = [
        {"params": weights, "weight_decay": decay},
        {"params": biases_and_norms, "weight_decay": decay * settings.decay_biases_and_norms},
    ]
    if settings.kind == "sgd":
        sgd = torch.optim.SGD(groups, settings.rate, settings.momentum, fused=True)
        # The fused kernel leaves these unset if fp16's loss scaling skips its first step.
        for parameter in network.parameters():
            sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        return sgd
    adam = torch.optim.AdamW if settings.kind == "adamw" else torch.optim.Adam
    return adam(groups, settings.rate, betas=(settings.momentum, 0.999), fused=True)
