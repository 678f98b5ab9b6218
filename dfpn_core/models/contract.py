"""What training and prediction expect of a detector."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from dfpn_core.data.batches import Batch


class Losses(NamedTuple):
    """Sums, not means, so that the loop can weight levels and normalise over all workers."""

    sums: dict[str, Tensor]  # Each (levels,), finest first.
    counts: Tensor  # (levels,); the loss is divided by their total.


class Candidates(NamedTuple):
    """What a detector offers for one image before suppression, in the pixels that it saw."""

    boxes: Tensor  # (N, 4)
    scores: Tensor  # (N, classes)


class Detector(nn.Module, ABC):
    """Images are (B, 3, H, W) RGB floats from 0 to 255, with sides that 32 divides."""

    backbone: nn.Module
    new_parts: tuple[str, ...] = ()  # Prefixes of the weights that a start may lack.

    def adapted(self, weights: dict[str, Tensor]) -> dict[str, Tensor]:
        """A start's weights, with those converted that this detector has in another form."""
        return weights

    def compile_network(self) -> None:
        """For a spec that `compiles`: the part of `forward` whose shapes are fixed."""
        raise NotImplementedError

    @abstractmethod
    def classifiers(self) -> list[nn.Module]:
        """The layers whose outputs are the classes in order, and then any background."""

    @abstractmethod
    def forward(self, batch: Batch) -> Losses: ...

    @abstractmethod
    def detect(self, images: Tensor) -> list[Candidates]: ...

    def detect_above(self, images: Tensor, min_score: float) -> list[Candidates]:
        """For a folded copy on a CPU, which may save the work behind any lower score."""
        return self.detect(images)
