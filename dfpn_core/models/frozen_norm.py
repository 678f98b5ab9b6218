"""Batch norm that keeps its pretrained values, for batches too small to estimate new ones."""

from typing import Self

from torch import nn


class _FrozenBatchNorm(nn.BatchNorm2d):
    """It has a batch norm's keys, so the trained model loads as an ordinary one."""

    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__(norm.num_features, norm.eps)
        del self.weight, self.bias
        for name, tensor in norm.state_dict().items():
            self.register_buffer(name, tensor)
        self.eval()

    def train(self, mode: bool = True) -> Self:
        return super().train(False)


def freeze_batch_norm(network: nn.Module) -> None:
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.BatchNorm2d):
            network.set_submodule(name, _FrozenBatchNorm(module))
