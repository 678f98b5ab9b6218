"""A detector as the predictor's network, run by torch."""

import numpy as np
import torch

from dfpn_core.data.images import Pixels
from dfpn_core.detections import Detections
from dfpn_core.device import Compute
from dfpn_core.inference.folding import ready_to_predict
from dfpn_core.inference.network import Size, candidate_limit, suppress
from dfpn_core.models.contract import Candidates, Detector
from dfpn_core.recipe import DetectionSettings, Precision

# A CPU is fastest while the activations stay in its cache; a GPU needs work to fill it.
_PIXELS_A_BATCH = {"cpu": 2**20, "cuda": 2**23}


class TorchNetwork:
    largest: Size | None = None

    def __init__(self, detector: Detector, classes: tuple[str, ...], precision: Precision) -> None:
        self._compute = Compute.choose("fp32" if precision == "fp32" else "auto")
        self._detector, self._classes = ready_to_predict(detector, self._compute), classes
        self.pixels_a_batch = _PIXELS_A_BATCH[self._compute.device.type]

    def __call__(self, canvases: Pixels, settings: DetectionSettings) -> list[Detections]:
        images = torch.from_numpy(canvases).to(self._compute.device).permute(0, 3, 1, 2)
        with torch.no_grad(), self._compute.autocast():
            if images.is_cpu:
                candidates = self._detector.detect_above(images.float(), settings.min_score)
            else:  # Choosing cells would make the host wait.
                candidates = self._detector.detect(images.float())
        return detections_of(candidates, self._classes, settings)


def detections_of(
    images: list[Candidates], classes: tuple[str, ...], settings: DetectionSettings
) -> list[Detections]:
    """The host waits for the device once, for the best candidates of all images."""
    tables = []
    for boxes, scores in images:
        count = min(candidate_limit(len(boxes)), scores.numel())
        if scores.is_cpu:  # Here counting is free, and sorting is not.
            count = min(count, int((scores > settings.min_score).sum()))
        best, places = scores.flatten().topk(count, sorted=False)
        columns = boxes[places // len(classes)], best[:, None], places[:, None] % len(classes)
        tables.append(torch.cat(columns, dim=1))
    found = []
    ends = np.cumsum(list(map(len, tables)))
    for table in np.split(torch.cat(tables).cpu().numpy(), ends[:-1]):
        rows = table[table[:, 4] > settings.min_score].astype(float)
        found.append(Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int), classes))
    return [suppress(image, settings) for image in found]
