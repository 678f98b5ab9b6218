"""What training and prediction expect of a detector."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from dfpn_core.data.batches import Batch
from dfpn_core.recipe import DetectionSettings


class Losses(NamedTuple):
    """Sums, not means, so that the loop can weight levels and normalise over all workers."""

    sums: dict[str, Tensor]  # Each (levels,), finest first.
    counts: Tensor  # (levels,); the loss is divided by their total.


class Found(NamedTuple):
    """One image's detections, best first, in the pixels that the network saw."""

    boxes: Tensor  # (N, 4)
    scores: Tensor  # (N,)
    labels: Tensor  # (N,)


class Detector(nn.Module, ABC):
    """Images are (B, 3, H, W) RGB floats from 0 to 255, with sides that 32 divides."""

    backbone: nn.Module

    @abstractmethod
    def classifiers(self) -> list[nn.Module]:
        """The layers whose outputs are the classes in order, and then any background."""

    @abstractmethod
    def forward(self, batch: Batch) -> Losses: ...

    @abstractmethod
    def detect(self, images: Tensor, settings: DetectionSettings) -> list[Found]: ...
