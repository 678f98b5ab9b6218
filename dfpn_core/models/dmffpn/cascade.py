"""Cascade R-CNN: three stages, each refining the last one's boxes under a stricter IoU."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfpn_core.data.batches import Targets
from dfpn_core.models.dmffpn.assign import BACKGROUND, Rule, Sample, sample
from dfpn_core.models.dmffpn.pooling import RegionPool
from dfpn_core.models.dmffpn.regression import Regression, inside
from dfpn_core.models.dmffpn.spec import DmffpnSpec

_IOUS_AND_DELTA_WEIGHTS = ((0.5, 10), (0.6, 20), (0.7, 30))
_POSITIVE_SHARE = 0.25


class Stage(nn.Module):
    def __init__(self, iou: float, weight: float, classes: int, settings: DmffpnSpec) -> None:
        super().__init__()
        self.rule = Rule(iou, iou, _POSITIVE_SHARE)
        self.regression = Regression(weight, weight / 2, settings)
        inputs, width = settings.pooled_size**2 * settings.pyramid_width, settings.head_width
        self.hidden = nn.Sequential(
            nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.classes = _output_layer(width, classes + 1, deviation=0.01)
        self.box = _output_layer(width, 4, deviation=0.001)

    def forward(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """-> class logits with background last, and one box correction for all classes."""
        hidden = self.hidden(pooled)
        return self.classes(hidden).float(), self.box(hidden)

    def refined(
        self, deltas: Tensor, regions: Sequence[Tensor], height: int, width: int
    ) -> Sequence[Tensor]:
        boxes = self.regression.apply(deltas.detach(), torch.cat(list(regions)))
        return _by_image(inside(boxes, height, width), regions)


class Cascade(nn.Module):
    def __init__(self, classes: int, settings: DmffpnSpec) -> None:
        super().__init__()
        self.settings = settings
        self.stages = [Stage(*stage, classes, settings) for stage in _IOUS_AND_DELTA_WEIGHTS]
        for number, stage in enumerate(self.stages, start=1):
            self.add_module(f"stage{number}", stage)

    def losses(
        self,
        pool: RegionPool,
        regions: Sequence[Tensor],
        targets: Sequence[Targets],
        height: int,
        width: int,
    ) -> dict[str, Tensor]:
        losses, size = {}, self.settings.sampled_regions
        for number, stage in enumerate(self.stages, start=1):
            # The objects themselves make sure that every stage has positives.
            offered = [torch.cat([r, t.boxes]) for r, t in zip(regions, targets, strict=True)]
            samples = [
                sample(r, t, stage.rule, size) for r, t in zip(offered, targets, strict=True)
            ]
            regions = [r[one.chosen] for r, one in zip(offered, samples, strict=True)]
            drawn = Sample(*map(torch.cat, zip(*samples, strict=True)))

            logits, deltas = stage(pool(regions))
            undeclared = [
                t.undeclared.expand(len(r), -1) for r, t in zip(regions, targets, strict=True)
            ]
            entropy = _class_loss(logits, drawn.labels, torch.cat(undeclared))
            losses[f"class_{number}"] = (entropy * drawn.weights).sum()
            losses[f"box_{number}"] = stage.regression.loss(deltas, torch.cat(regions), drawn)
            regions = stage.refined(deltas, regions, height, width)
        return losses

    def predict(
        self, pool: RegionPool, regions: Sequence[Tensor], height: int, width: int
    ) -> list[tuple[Tensor, Tensor]]:
        """Each image's boxes from the last stage, and class scores averaged over the stages."""
        scores = []
        for stage in self.stages:
            logits, deltas = stage(pool(regions))
            scores.append(logits.softmax(dim=1)[:, :-1])
            regions = stage.refined(deltas, regions, height, width)
        means = _by_image(torch.stack(scores).mean(dim=0), regions)
        return list(zip(regions, means, strict=True))


def _by_image(rows: Tensor, regions: Sequence[Tensor]) -> Sequence[Tensor]:
    # An exported graph has one image, and a count of regions that only its run knows.
    return [rows] if len(regions) == 1 else rows.split(list(map(len, regions)))


def _class_loss(logits: Tensor, labels: Tensor, undeclared: Tensor) -> Tensor:
    """Cross-entropy, in which "background" may also be any class that was left unlabelled."""
    unknown = functional.pad(undeclared, (0, 1))
    logits = logits.where(~unknown, logits.detach())
    columns = torch.arange(logits.shape[1], device=logits.device)
    is_background = labels[:, None] == BACKGROUND
    right = torch.where(
        is_background, unknown | (columns == len(columns) - 1), columns == labels[:, None]
    )
    return logits.logsumexp(dim=1) - logits.where(right, -torch.inf).logsumexp(dim=1)


def _output_layer(inputs: int, outputs: int, deviation: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=deviation)
    nn.init.zeros_(layer.bias)
    return layer
