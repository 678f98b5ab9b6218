"""Large images, seen in overlapping tiles at the scale that the model was trained for.

Each tile answers for the objects whose centres lie in its own part, and has a margin that shows
them whole. Objects larger than any in training are looked for in smaller copies of the image.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from dfpn_core.data.framing import Framing, padded
from dfpn_core.data.images import Pixels, resize
from dfpn_core.data.records import Flags, Floats
from dfpn_core.detections import Detections
from dfpn_core.inference.network import Size
from dfpn_core.inference.pictures import Picture, blank
from dfpn_core.threads import map_ahead

TILE_PX = 2048
_LEAST_MARGIN_PX, _MOST_MARGIN_PX = 64, 512
_SLACK_PX = 4  # Two tiles may place one object's centre, or a tile's edge, this far apart.
_SHRINK = 4  # From one copy to the next.

Detect = Callable[[Iterable[Pixels]], Iterable[Detections]]


class _Strip(NamedTuple):
    """Along one axis: what a tile shows, and what it answers for."""

    start: int
    end: int
    first: float
    last: float


def needs_tiles(pixels: Picture, largest: Size | None = None) -> bool:
    height, width, _ = pixels.shape
    return width > largest[0] or height > largest[1] if largest else height * width > TILE_PX**2


def detect_in_tiles(
    pixels: Picture, detect: Detect, framing: Framing, nms_iou: float, largest: Size | None = None
) -> Detections:
    """`largest` is the width and height of a network that takes no more."""
    tile = largest or (TILE_PX, TILE_PX)
    large_px = framing.large_object_px or framing.crop_px or TILE_PX // 8
    margin = max(padded(large_px / 2 + 16), _LEAST_MARGIN_PX)
    margin = min(margin, _MOST_MARGIN_PX, min(tile) // 64 * 16)
    found, is_cut, smaller = _tiled(pixels, detect, tile, margin, nms_iou)
    parts, stretch = [found[~is_cut]], 1
    while max(pixels.shape) > max(large_px, 3):
        pixels, stretch = smaller, stretch * _SHRINK
        coarse, coarse_is_cut, smaller = _tiled(pixels, detect, tile, margin, nms_iou)
        # What is small here is clearer in the copy before.
        coarse = coarse[~coarse_is_cut & (_long_sides(coarse.boxes) > large_px / _SHRINK)]
        parts.append(replace(coarse, boxes=coarse.boxes * stretch))

    whole = Detections.joined(parts)
    whole = whole[_nms_among(whole, _long_sides(whole.boxes) > large_px * nms_iou, nms_iou)]
    return Detections.joined([whole, _merged_pieces(found[is_cut], whole)]).best_first()


def _strips(length: int, tile: int, margin: int) -> Iterator[_Strip]:
    """As few as cover `length`. They start where the network's cells would in the whole image."""
    count = max(1, math.ceil((length - 2 * margin) / (tile - 2 * margin)))
    stride = padded((length - 2 * margin) / count)
    for number in range(count):
        start, is_last = number * stride, number == count - 1
        first = start + margin if number else -math.inf
        last = math.inf if is_last else start + margin + stride
        yield _Strip(start, length if is_last else start + stride + 2 * margin, first, last)


def _tiled(
    pixels: Picture, detect: Detect, tile: Size, margin: int, nms_iou: float
) -> tuple[Detections, Flags, Picture]:
    """The detections of all tiles, which of them end at an edge inside, and the next copy."""
    height, width, _ = pixels.shape
    parts, cut, on_seam = [], [], []
    tiles = list(product(_strips(height, tile[1], margin), _strips(width, tile[0], margin)))
    smaller = blank(math.ceil(height / _SHRINK), math.ceil(width / _SHRINK))

    def read(strips: tuple[_Strip, _Strip]) -> Pixels:
        part = pixels[tuple(slice(one.start, one.end) for one in strips)]
        window = (slice(one.start // _SHRINK, math.ceil(one.end / _SHRINK)) for one in strips)
        smaller[tuple(window)] = _shrunk(part)
        return part

    shown = map_ahead(read, tiles, threads=1, ahead=1)
    for (y, x), found in zip(tiles, detect(shown), strict=True):
        start, end, first, last = np.array([x, y], float).T
        found = replace(found, boxes=found.boxes + np.tile(start, 2))
        centres = (found.boxes[:, :2] + found.boxes[:, 2:]) / 2
        depth = np.hstack([centres - first, last - centres]).min(axis=1)
        found, depth = found[depth > -_SLACK_PX], depth[depth > -_SLACK_PX]
        touches = np.hstack([found.boxes[:, :2] - start, end - found.boxes[:, 2:]]) < _SLACK_PX
        parts.append(found)
        cut.append((touches & np.isfinite([*first, *last])).any(axis=1))
        on_seam.append(depth < _SLACK_PX)
    found, is_cut = Detections.joined(parts), np.concatenate(cut)
    kept = _nms_among(found, np.concatenate(on_seam) & ~is_cut, nms_iou)
    return found[kept], is_cut[kept], smaller


def _shrunk(pixels: Pixels) -> Pixels:
    """By whole pixels, so that the tiles' copies fit together."""
    height, width = (math.ceil(side / _SHRINK) for side in pixels.shape[:2])
    below, beside = height * _SHRINK - pixels.shape[0], width * _SHRINK - pixels.shape[1]
    if below or beside:
        pixels = np.pad(pixels, ((0, below), (0, beside), (0, 0)), "edge")
    return resize(pixels, width, height)


def _merged_pieces(pieces: Detections, whole: Detections) -> Detections:
    """For objects that were not found whole: one box around each object's pieces."""
    pieces, whole = pieces.best_first(), whole[whole.boxes[:, 1].argsort()]
    tops, lowest = whole.boxes[:, 1].copy(), np.maximum.accumulate(whole.boxes[:, 3])
    boxes, kept = pieces.boxes.copy(), np.zeros(len(pieces), bool)
    for row, (box, score, label) in enumerate(
        zip(boxes, pieces.scores, pieces.labels, strict=True)
    ):
        near = whole[int(lowest.searchsorted(box[1])) : int(tops.searchsorted(box[3]))]
        covers = _shared_areas(near.boxes, box) > (box[2:] - box[:2]).prod() / 2
        if (covers & (near.labels == label) & (near.scores > score / 2)).any():
            continue
        touching = np.flatnonzero(kept & (pieces.labels == label) & (_shared_areas(boxes, box) > 0))
        if not len(touching):
            kept[row] = True
        elif score > pieces.scores[touching[0]] / 2:
            other = boxes[touching[0]]
            other[:2], other[2:] = np.minimum(other[:2], box[:2]), np.maximum(other[2:], box[2:])
    return replace(pieces, boxes=boxes)[kept]


def _nms_among(found: Detections, suspects: Flags, nms_iou: float) -> Flags:
    """Which survive, if only the `suspects` can be duplicates."""
    kept = np.ones_like(suspects)
    kept[suspects] = found[suspects].survivors(nms_iou)
    return kept


def _shared_areas(boxes: Floats, box: Floats) -> Floats:
    sides = np.minimum(boxes[:, 2:], box[2:]) - np.maximum(boxes[:, :2], box[:2])
    return np.asarray(sides.clip(min=0).prod(axis=1))


def _long_sides(boxes: Floats) -> Floats:
    return np.asarray((boxes[:, 2:] - boxes[:, :2]).max(axis=1))
