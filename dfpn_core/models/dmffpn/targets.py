"""A batch's labels as one row an image, and the samples that the losses take of its candidates."""

from typing import NamedTuple

import torch
from torch import Tensor

from dfpn_core.boxes import area, centres, contains
from dfpn_core.data.batches import Batch

BACKGROUND = -1


class Targets(NamedTuple):
    """Rows are as long as the fullest image's. They are padded with a pixel outside the image."""

    boxes: Tensor  # (B, G, 4)
    labels: Tensor  # (B, G), BACKGROUND for padding
    ignored: Tensor  # (B, M, 4)
    undeclared: Tensor  # (B, classes)
    seeds: list[int]  # An image's own, so that it draws alike on whichever worker.

    @classmethod
    def of(cls, batch: Batch) -> "Targets":
        """The host waits for the device once."""
        images = torch.arange(len(batch.seeds), device=batch.boxes.device)[:, None]
        objects = (batch.box_images == images) & (batch.labels >= 0)
        regions = (batch.ignored_images == images) & (area(batch.ignored) > 0)
        figures = torch.stack([objects.sum(dim=1), regions.sum(dim=1), batch.seeds])
        object_counts, region_counts, seeds = figures.tolist()
        boxes, rows, is_real = _by_image(batch.boxes, objects, max(1, *object_counts))
        ignored, _, _ = _by_image(batch.ignored, regions, max(region_counts))
        labels = batch.labels[rows].where(is_real, BACKGROUND)
        return cls(boxes, labels, ignored, batch.undeclared, seeds)


class Match(NamedTuple):
    """For each image's N candidates; all (B, N)."""

    objects: Tensor  # Which of its image's objects a positive one learns.
    positive: Tensor
    negative: Tensor


class Sample(NamedTuple):
    """S of each image's candidates. Where it has too few, the rest weigh nothing."""

    chosen: Tensor  # (B, S), indices
    candidates: Tensor  # (B, S, 4)
    labels: Tensor  # (B, S), a class or BACKGROUND
    boxes: Tensor  # (B, S, 4), the object that a positive is to find
    weights: Tensor  # (B, S). A row adds up to 1, so that sums over images are sums of means.


@torch.no_grad()
def sample(
    candidates: Tensor, match: Match, targets: Targets, size: int, positive_share: float, draw: int
) -> Sample:
    """Of (B, N, 4) `candidates`, at random. None centred in an ignored region is negative.

    `draw` numbers a step's samples, so that each has its own randomness.
    """
    count, device = candidates.shape[1], candidates.device
    generators = (torch.Generator(device).manual_seed(seed + draw) for seed in targets.seeds)
    luck = torch.stack([torch.rand(count, generator=one, device=device) for one in generators])
    luckiest = luck.where(match.positive, -1).topk(min(int(size * positive_share), count)).values
    positive = match.positive & (luck >= luckiest[:, -1:])
    negative = match.negative & ~contains(targets.ignored, centres(candidates)).any(dim=1)
    ranks, chosen = torch.where(positive, 2 + luck, luck.where(negative, -1)).topk(min(size, count))

    objects, counts = match.objects.gather(1, chosen), (ranks >= 0).float()
    return Sample(
        chosen,
        picked(candidates, chosen),
        targets.labels.gather(1, objects).where(ranks >= 2, BACKGROUND),
        picked(targets.boxes, objects),
        counts / counts.sum(dim=1, keepdim=True).clamp(min=1),
    )


def picked(boxes: Tensor, indices: Tensor) -> Tensor:
    """(B, N, 4) and (B, S) -> (B, S, 4)."""
    return boxes.gather(1, indices[..., None].expand(-1, -1, 4))


def _by_image(boxes: Tensor, owned: Tensor, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """(N, 4) and (B, N) -> (B, length, 4); which of the N those are; and which are no padding."""
    rows = (~owned).byte().argsort(dim=1, stable=True)[:, :length]
    is_real = owned.gather(1, rows)
    outside = torch.arange(4, device=boxes.device) // 2 - 2.0**16
    return boxes[rows].where(is_real[..., None], outside), rows, is_real
