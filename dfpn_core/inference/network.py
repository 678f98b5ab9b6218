"""What the predictor runs, whichever engine is behind it: padded images in, detections out."""

from typing import Protocol

from dfpn_core.data.images import Pixels
from dfpn_core.detections import Detections
from dfpn_core.recipe import DetectionSettings

_FEWEST_CANDIDATES, _MOST_CANDIDATES = 6_000, 30_000


Size = tuple[int, int]  # Width and height.


class Network(Protocol):
    pixels_a_batch: int
    largest: Size | None  # If it was exported for one size.

    def __call__(self, canvases: Pixels, settings: DetectionSettings) -> list[Detections]:
        """`canvases` is (B, H, W, 3), with sides that 32 divides. Detections come best first."""
        ...


def candidate_limit(boxes: int) -> int:
    """How many of an image's best scores go into suppression. A new model proposes everything."""
    return min(max(boxes // 4, _FEWEST_CANDIDATES), _MOST_CANDIDATES)


def suppress(candidates: Detections, settings: DetectionSettings) -> Detections:
    return candidates[candidates.survivors(settings.nms_iou)].best_first()[
        : settings.max_detections
    ]
