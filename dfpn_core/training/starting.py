"""The detector that a run begins with."""

from collections.abc import Mapping
from pathlib import Path

import torch

from dfpn_core.models.build import build_detector
from dfpn_core.models.contract import Detector
from dfpn_core.models.frozen_norm import freeze_batch_norm
from dfpn_core.models.starts.reading import read_start
from dfpn_core.models.starts.transfer import load_start
from dfpn_core.recipe import Recipe


def starting_detector(
    recipe: Recipe,
    classes: tuple[str, ...],
    start: Path | None,
    renamed: Mapping[str, str] | None = None,
) -> Detector:
    torch.manual_seed(recipe.seed)
    detector = build_detector(recipe.model, len(classes))
    if start:
        weights = read_start(start)
        # A class that was merged into another leaves that one's weights as they are.
        names = {old: new for old, new in (renamed or {}).items() if new not in weights.classes}
        own = tuple(names.get(name, name) for name in weights.classes)
        load_start(detector, classes, weights._replace(classes=own))
        # Statistics that nothing has learnt are not worth keeping.
        if recipe.freeze_backbone_norm:
            freeze_batch_norm(detector.backbone)
    return detector
