"""Boxes drawn on their image."""

import colorsys
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import cv2
from PIL import Image, ImageDraw, ImageFont

from dfpn_core.data.images import Pixels, resize
from dfpn_core.data.records import Floats, Integers, Labels
from dfpn_core.detections import Detections

_GOLDEN_TURN = 0.618  # Keeps the hues of any number of classes apart.
_LONGEST_JPEG_PX = 65_499


class Layer(NamedTuple):
    name: str
    boxes: Floats
    colour: tuple[int, ...]


def draw(pixels: Pixels, detections: Detections, shape: Sequence[int] | None = None) -> Image.Image:
    """`shape` is the image's own, if `pixels` is a smaller copy."""
    boxes = detections.boxes * pixels.shape[1] / (shape or pixels.shape)[1]
    layers = _by_class(boxes, detections.labels, detections.classes)
    return draw_layers(
        pixels, layers, _LONGEST_JPEG_PX if max(pixels.shape) > _LONGEST_JPEG_PX else None
    )


def draw_tracks(
    pixels: Pixels, found: Detections, ids: Integers, lines: Sequence[Floats]
) -> Pixels:
    """Each object has a colour of its own, and its number."""
    picture, weight = pixels.copy(), max(1, round(max(pixels.shape) / 1200))
    for (x1, y1, x2, y2), id_ in zip(
        found.boxes.round().astype(int).tolist(), ids.tolist(), strict=True
    ):
        cv2.rectangle(picture, (x1, y1), (x2, y2), _colour(id_), weight)
        cv2.putText(picture, str(id_), (x1, y1 - 2), 0, 0.4 * weight, _colour(id_), weight)
    for ends in (one for one in lines if (abs(one) < 2**15).all()):
        start, end = ends.round().astype(int).tolist()
        cv2.line(picture, start, end, (255, 255, 255), 2 * weight)
    return picture


def label_layers(labels: Labels, classes: Sequence[str]) -> list[Layer]:
    return [
        *_by_class(labels.boxes, labels.classes, classes),
        Layer("ignored", labels.ignored, (200,) * 3),
    ]


def draw_layers(
    pixels: Pixels, layers: Iterable[Layer], long_side_px: int | None = None
) -> Image.Image:
    """Thin boxes, and one legend: a caption on each would hide tiny objects."""
    height, width, _ = pixels.shape
    scale = long_side_px / max(height, width) if long_side_px else 1
    picture = Image.fromarray(resize(pixels, math.ceil(width * scale), math.ceil(height * scale)))
    pen = ImageDraw.Draw(picture)
    line_px = max(1, round(max(picture.size) / 1200))
    layers = [layer for layer in layers if len(layer.boxes)]
    for layer in layers:
        for box in (layer.boxes * scale).tolist():
            pen.rectangle(box, outline=layer.colour, width=line_px)

    font = ImageFont.load_default(size=13 * line_px)
    for row, (name, boxes, colour) in enumerate(layers):
        corner = 4 * line_px, (4 + 16 * row) * line_px
        pen.text(
            corner,
            f"{name}: {len(boxes)}",
            colour,
            font,
            stroke_width=2 * line_px,
            stroke_fill="black",
        )
    return picture


def contact_sheet(pictures: Sequence[tuple[str, Image.Image]], columns: int) -> Image.Image:
    """Pictures in a grid, each above its caption."""
    width, height = (max(picture.size[axis] for _, picture in pictures) + 8 for axis in (0, 1))
    height, columns = height + 20, min(columns, len(pictures))
    sheet = Image.new("RGB", (columns * width, math.ceil(len(pictures) / columns) * height))
    for number, (caption, picture) in enumerate(pictures):
        left, top = number % columns * width + 4, number // columns * height + 4
        sheet.paste(picture, (left, top))
        ImageDraw.Draw(sheet).text((left, top + picture.height + 2), caption, "white", font_size=13)
    return sheet


def _by_class(boxes: Floats, labels: Integers, classes: Sequence[str]) -> list[Layer]:
    return [
        Layer(classes[label], boxes[labels == label], _colour(label))
        for label in sorted(set(labels))
    ]


def _colour(label: int) -> tuple[int, ...]:
    rgb = colorsys.hsv_to_rgb((0.15 + label * _GOLDEN_TURN) % 1, 0.8, 1)
    return tuple(round(255 * channel) for channel in rgb)
