"""Cascade R-CNN: three stages, each refining the last one's boxes under a stricter IoU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dfpn_core.models.contract import Candidates
from dfpn_core.models.dmffpn.assign import Thresholds, match_by_iou
from dfpn_core.models.dmffpn.pooling import RegionPool
from dfpn_core.models.dmffpn.regression import Regression, inside
from dfpn_core.models.dmffpn.rpn import Regions
from dfpn_core.models.dmffpn.spec import DmffpnSpec
from dfpn_core.models.dmffpn.targets import BACKGROUND, Match, Targets, sample

_IOUS_AND_DELTA_WEIGHTS = ((0.5, 10), (0.6, 20), (0.7, 30))
_POSITIVE_SHARE = 0.25


class Stage(nn.Module):
    def __init__(self, iou: float, weight: float, classes: int, settings: DmffpnSpec) -> None:
        super().__init__()
        self.thresholds = Thresholds(iou, iou)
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

    def refined(self, deltas: Tensor, boxes: Tensor, height: int, width: int) -> Tensor:
        return inside(self.regression.apply(deltas.detach(), boxes), height, width)


class Cascade(nn.Module):
    def __init__(self, classes: int, settings: DmffpnSpec) -> None:
        super().__init__()
        self.settings = settings
        self.stages = [Stage(*stage, classes, settings) for stage in _IOUS_AND_DELTA_WEIGHTS]
        for number, stage in enumerate(self.stages, start=1):
            self.add_module(f"stage{number}", stage)

    def losses(
        self, pool: RegionPool, regions: Regions, targets: Targets, height: int, width: int
    ) -> dict[str, Tensor]:
        losses, size = {}, self.settings.sampled_regions
        # The objects themselves make sure that every stage has positives.
        objects = Regions(targets.boxes, targets.labels != BACKGROUND)
        for number, stage in enumerate(self.stages, start=1):
            offered, is_real = (torch.cat(pair, 1) for pair in zip(regions, objects, strict=True))
            nearest, positive, negative = match_by_iou(offered, targets, stage.thresholds)
            match = Match(nearest, positive & is_real, negative & is_real)
            drawn = sample(offered, match, targets, size, _POSITIVE_SHARE, number)

            logits, deltas = stage(pool(drawn.candidates))
            entropy = _class_loss(logits, drawn.labels, targets.undeclared[:, None])
            losses[f"class_{number}"] = (entropy * drawn.weights).sum()
            losses[f"box_{number}"] = stage.regression.loss(deltas, drawn)
            refined = stage.refined(deltas, drawn.candidates, height, width)
            regions = Regions(refined, drawn.weights > 0)
        return losses

    def predict(
        self, pool: RegionPool, regions: Regions, height: int, width: int
    ) -> list[Candidates]:
        """Each image's boxes from the last stage, and class scores averaged over the stages."""
        boxes, scores = regions.boxes, []
        for stage in self.stages:
            logits, deltas = stage(pool(boxes))
            scores.append(logits.softmax(dim=2)[..., :-1])
            boxes = stage.refined(deltas, boxes, height, width)
        means = torch.stack(scores).mean(dim=0) * regions.is_real[..., None]
        return list(map(Candidates, boxes.unbind(), means.unbind()))


def _class_loss(logits: Tensor, labels: Tensor, undeclared: Tensor) -> Tensor:
    """Cross-entropy, in which "background" may also be any class that was left unlabelled."""
    unknown = functional.pad(undeclared, (0, 1))
    logits = logits.where(~unknown, logits.detach())
    columns, labels = torch.arange(logits.shape[2], device=logits.device), labels[..., None]
    is_last = columns == len(columns) - 1
    right = torch.where(labels == BACKGROUND, unknown | is_last, columns == labels)
    return logits.logsumexp(dim=2) - logits.where(right, -torch.inf).logsumexp(dim=2)


def _output_layer(inputs: int, outputs: int, deviation: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=deviation)
    nn.init.zeros_(layer.bias)
    return layer
