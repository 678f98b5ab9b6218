"""A moving average of a detector's weights and batch-norm statistics."""

import copy

import torch
from torch import Tensor

from dfpn_core.models.contract import Detector

_LONGEST_MEMORY_STEPS = 5000


class WeightAverage:
    def __init__(self, live: Detector) -> None:
        self.detector = copy.deepcopy(live).requires_grad_(False)
        self._live, self._averaged = _float_tensors(live), _float_tensors(self.detector)

    def update(self, step: int) -> None:
        # Remembering a ninth of the run so far suits runs of any length.
        share = max(9 / (step + 9), 1 / _LONGEST_MEMORY_STEPS)
        torch._foreach_lerp_(self._averaged, self._live, share)


def _float_tensors(detector: Detector) -> list[Tensor]:
    return [tensor for tensor in detector.state_dict().values() if tensor.is_floating_point()]
