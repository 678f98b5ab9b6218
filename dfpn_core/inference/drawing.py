"""Detections drawn on their image."""

import colorsys

from PIL import Image, ImageDraw, ImageFont

from dfpn_core.data.images import Pixels
from dfpn_core.detections import Detections

_GOLDEN_TURN = 0.618  # Keeps the hues of any number of classes apart.


def draw(pixels: Pixels, detections: Detections) -> Image.Image:
    """Thin boxes coloured by class, and one legend: a caption on each would hide tiny objects."""
    picture = Image.fromarray(pixels)
    pen = ImageDraw.Draw(picture)
    line_px = max(1, round(max(picture.size) / 1200))
    for box, label in zip(detections.boxes.tolist(), detections.labels.tolist(), strict=True):
        pen.rectangle(box, outline=_colour(label), width=line_px)

    font = ImageFont.load_default(size=13 * line_px)
    for row, label in enumerate(sorted(set(detections.labels.tolist()))):
        text = f"{detections.classes[label]}: {(detections.labels == label).sum()}"
        corner = 4 * line_px, (4 + 16 * row) * line_px
        pen.text(corner, text, _colour(label), font, stroke_width=2 * line_px, stroke_fill="black")
    return picture


def _colour(label: int) -> tuple[int, ...]:
    rgb = colorsys.hsv_to_rgb((0.15 + label * _GOLDEN_TURN) % 1, 0.8, 1)
    return tuple(round(255 * channel) for channel in rgb)
