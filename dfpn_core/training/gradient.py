"""A network's gradient as one tensor, which workers sum in one exchange."""

import torch
from torch import Tensor, nn


def flat_gradient(network: nn.Module) -> Tensor:
    """Zeros, of which each parameter's `grad` becomes a part. CUDA graphs need it to stay put."""
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    sizes = [parameter.numel() for parameter in parameters]
    flat = torch.zeros(sum(sizes), device=parameters[0].device)
    for parameter, part in zip(parameters, flat.split(sizes), strict=True):
        parameter.grad = part.as_strided(parameter.shape, parameter.stride())
    return flat
