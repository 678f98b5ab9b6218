"""What the predictor runs: padded images in, detections on the CPU out."""

from typing import Protocol

import torch

from dfpn_core.data.images import Pixels
from dfpn_core.device import Compute
from dfpn_core.inference.folding import ready_to_predict
from dfpn_core.inference.suppression import Found, suppress
from dfpn_core.models.contract import Detector
from dfpn_core.recipe import DetectionSettings, Precision

# A CPU is fastest while the activations stay in its cache; a GPU needs work to fill it.
_PIXELS_A_BATCH = {"cpu": 2**20, "cuda": 2**23}


class Network(Protocol):
    pixels_a_batch: int

    def __call__(self, canvases: Pixels, settings: DetectionSettings) -> list[Found]:
        """`canvases` is (B, H, W, 3), with sides that 32 divides."""
        ...


class TorchNetwork:
    def __init__(self, detector: Detector, precision: Precision) -> None:
        self._compute = Compute.choose("fp32" if precision == "fp32" else "auto")
        self._detector = ready_to_predict(detector, self._compute)
        self.pixels_a_batch = _PIXELS_A_BATCH[self._compute.device.type]

    def __call__(self, canvases: Pixels, settings: DetectionSettings) -> list[Found]:
        images = torch.from_numpy(canvases).to(self._compute.device).permute(0, 3, 1, 2)
        with torch.no_grad(), self._compute.autocast():
            found = [suppress(image, settings) for image in self._detector.detect(images.float())]
        return [Found(*(tensor.cpu() for tensor in image)) for image in found]
