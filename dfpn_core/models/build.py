"""From a recipe's model settings, or a model folder, to a detector."""

import pkgutil

import torch
from safetensors.torch import load_file

from dfpn_core.detector_spec import DetectorSpec
from dfpn_core.errors import UserError
from dfpn_core.models.contract import Detector
from dfpn_core.models.folder import CARD, ModelFolder


def build_detector(spec: DetectorSpec, classes: int) -> Detector:
    """A detector with random weights."""
    detector: Detector = pkgutil.resolve_name(spec.network)(spec, classes)
    return detector


def load_detector(model: ModelFolder) -> Detector:
    with torch.device("meta"):  # No time is spent on random weights.
        detector = build_detector(model.card.recipe.model, len(model.card.classes))
    try:
        detector.load_state_dict(load_file(model.weights_file), assign=True)
    except RuntimeError as error:
        raise UserError(
            f"{model.weights_file} does not go with its {CARD}. Copy the model again."
        ) from error
    return detector
