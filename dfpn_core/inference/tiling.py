"""Large images, seen in overlapping tiles at the scale that the model was trained for.

Each tile answers for the objects whose centres lie in its own part, and has a margin that shows
them whole. Objects larger than any in training are looked for in smaller copies of the image.
"""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from dfpn_core.boxes import area, centres, shared_area
from dfpn_core.data.framing import Framing, padded
from dfpn_core.data.images import Pixels, resize
from dfpn_core.inference.suppression import Found, distinct

TILE_PX = 2048
_LEAST_MARGIN_PX, _MOST_MARGIN_PX = 64, 512
_SLACK_PX = 4  # Two tiles may place one object's centre, or a tile's edge, this far apart.
_SHRINK = 4  # From one copy to the next.

Detect = Callable[[Pixels], Found]


class _Strip(NamedTuple):
    """Along one axis: what a tile shows, and what it answers for."""

    start: int
    end: int
    first: float
    last: float


def needs_tiles(pixels: Pixels) -> bool:
    return math.prod(pixels.shape[:2]) > TILE_PX**2


def detect_in_tiles(pixels: Pixels, detect: Detect, framing: Framing, nms_iou: float) -> Found:
    height, width, _ = pixels.shape
    large_px = framing.large_object_px or framing.crop_px or TILE_PX // 8
    margin = min(max(padded(large_px / 2 + 16), _LEAST_MARGIN_PX), _MOST_MARGIN_PX)
    found, is_cut = _tiled(pixels, detect, margin, nms_iou)
    parts, smaller = [found.take(~is_cut)], pixels
    while max(smaller.shape) > large_px:
        smaller = resize(smaller, *(math.ceil(side / _SHRINK) for side in smaller.shape[1::-1]))
        coarse, coarse_is_cut = _tiled(smaller, detect, margin, nms_iou)
        # What is small here is clearer in the copy before.
        coarse = coarse.take(~coarse_is_cut & (_long_sides(coarse.boxes) > large_px / _SHRINK))
        stretch = torch.tensor([width / smaller.shape[1], height / smaller.shape[0]] * 2)
        parts.append(coarse._replace(boxes=coarse.boxes * stretch))

    whole = _joined(parts)
    whole = _distinct_among(whole, _long_sides(whole.boxes) > large_px * nms_iou, nms_iou)
    merged = _joined([whole, _unexplained(found.take(is_cut), whole)])
    return merged.take(merged.scores.argsort(descending=True, stable=True))


def _strips(length: int, margin: int) -> Iterator[_Strip]:
    """As few as cover `length`. They start where the network's cells would in the whole image."""
    count = max(1, math.ceil((length - 2 * margin) / (TILE_PX - 2 * margin)))
    stride = padded((length - 2 * margin) / count)
    for number in range(count):
        start, is_last = number * stride, number == count - 1
        first = start + margin if number else -math.inf
        last = math.inf if is_last else start + margin + stride
        yield _Strip(start, length if is_last else start + stride + 2 * margin, first, last)


def _tiled(pixels: Pixels, detect: Detect, margin: int, nms_iou: float) -> tuple[Found, Tensor]:
    """The detections of all tiles, and which of them end at a tile's edge inside the image."""
    height, width, _ = pixels.shape
    parts, cut, on_seam = [], [], []
    for y, x in product(_strips(height, margin), _strips(width, margin)):
        start, end, first, last = torch.tensor([x, y], dtype=torch.float32).T
        found = detect(pixels[y.start : y.end, x.start : x.end])
        found = found._replace(boxes=found.boxes + start.repeat(2))
        depth = torch.cat([centres(found.boxes) - first, last - centres(found.boxes)], 1).amin(1)
        found, depth = found.take(depth > -_SLACK_PX), depth[depth > -_SLACK_PX]
        touches = torch.cat([found.boxes[:, :2] - start, end - found.boxes[:, 2:]], 1) < _SLACK_PX
        parts.append(found)
        cut.append((touches & torch.cat([first, last]).isfinite()).any(dim=1))
        on_seam.append(depth < _SLACK_PX)
    found, is_cut = _joined(parts), torch.cat(cut)
    kept = _survivors(found, torch.cat(on_seam) & ~is_cut, nms_iou)
    return found.take(kept), is_cut[kept]


def _unexplained(pieces: Found, whole: Found) -> Found:
    """Pieces of objects that were not found whole: one box around each object's pieces."""
    boxes, kept = pieces.boxes.clone(), torch.zeros(len(pieces.scores), dtype=torch.bool)
    for row in pieces.scores.argsort(descending=True).tolist():
        box, score, label = boxes[row], pieces.scores[row], pieces.labels[row]
        covers = shared_area(whole.boxes, box) > area(box) / 2
        if (covers & (whole.labels == label) & (whole.scores > score / 2)).any():
            continue
        fellows = kept & (pieces.labels == label) & (shared_area(boxes, box) > 0)
        if fellows.any():
            other = boxes[int(fellows.nonzero()[0])]
            if score > pieces.scores[fellows][0] / 2:
                other[:2], other[2:] = other[:2].minimum(box[:2]), other[2:].maximum(box[2:])
        else:
            kept[row] = True
    return pieces._replace(boxes=boxes).take(kept)


def _survivors(found: Found, rivals: Tensor, nms_iou: float) -> Tensor:
    """Suppression among the few that can be doubles, since it is quadratic."""
    kept = torch.ones_like(rivals)
    kept[rivals] = distinct(found.take(rivals), nms_iou)
    return kept


def _distinct_among(found: Found, rivals: Tensor, nms_iou: float) -> Found:
    return found.take(_survivors(found, rivals, nms_iou))


def _joined(parts: list[Found]) -> Found:
    return Found(*map(torch.cat, zip(*parts, strict=True)))


def _long_sides(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).amax(dim=1)
