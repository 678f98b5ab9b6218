"""A moving average of a detector's weights, and the batch-norm statistics that suit it."""

import copy
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from dfpn_core.data.batches import Batch
from dfpn_core.models.contract import Detector
from dfpn_core.torch_internals import each

_LONGEST_MEMORY_STEPS = 5000


class WeightAverage:
    def __init__(self, live: Detector) -> None:
        self.detector = copy.deepcopy(live).requires_grad_(False)
        self._live, self._averaged = _float_tensors(live), _float_tensors(self.detector)

    def update(self, step: int) -> None:
        # Remembering a ninth of the run so far suits runs of any length.
        share = max(9 / (step + 9), 1 / _LONGEST_MEMORY_STEPS)
        each("lerp_", self._averaged, self._live, share)

    @torch.no_grad()
    def calibrated(self, batches: Iterable[Batch]) -> Detector:
        """A copy with statistics measured anew. Running ones belong to weights that have gone."""
        detector = copy.deepcopy(self.detector).train()
        for module in detector.modules():
            if isinstance(module, nn.BatchNorm2d) and module.training:
                module.reset_running_stats()
                module.momentum = None  # A plain mean.
        for batch in batches:
            detector(batch)
        return detector


def _float_tensors(detector: Detector) -> list[Tensor]:
    return [tensor for tensor in detector.state_dict().values() if tensor.is_floating_point()]
