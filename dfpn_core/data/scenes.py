"""Generated aerial scenes for the demo and the tests, written as a Pascal VOC folder."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from PIL import Image, ImageDraw

from dfpn_core.data.records import SPLITS, Split

Box = tuple[int, int, int, int]

DEMO_COUNTS: Mapping[Split, int] = {"train": 200, "val": 40, "test": 60}
_WIDTH, _HEIGHT = 320, 256
_PLOT_PX = 64  # Each plot of the ground holds at most one object, so none hides another.
_LENGTH_AND_WIDTH = {"person": (11, 11), "car": (24, 12), "truck": (44, 16)}


def write_scenes(folder: Path, counts: Mapping[Split, int] = DEMO_COUNTS) -> None:
    """Write `folder/SPLIT/NAME.jpg` and `NAME.xml`. A scene depends on its name alone."""
    for split, count in counts.items():
        (folder / split).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            picture, objects = _scene(np.random.default_rng([SPLITS.index(split), number]))
            file = folder / split / f"scene-{split}-{number:04}.jpg"
            picture.save(file, quality=90)
            _annotation(objects).write(file.with_suffix(".xml"))


def example_scene() -> Image.Image:
    return _scene(np.random.default_rng(0))[0]


def _scene(rng: np.random.Generator) -> tuple[Image.Image, list[tuple[str, Box]]]:
    fields = rng.integers((70, 90, 50), (130, 140, 90), (4, 5, 3), np.uint8)
    picture = Image.fromarray(fields).resize((_WIDTH, _HEIGHT), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(picture)
    road_left, road_right = rng.integers(_HEIGHT, size=2).tolist()
    pen.line([0, road_left, _WIDTH, road_right], (105, 105, 110), 40)
    for x, y, radius in rng.integers((0, 0, 6), (_WIDTH, _HEIGHT, 16), (8, 3)).tolist():
        pen.circle((x, y), radius, (35, 75, 40))  # Trees, which are not objects.

    objects = []
    for left in range(0, _WIDTH, _PLOT_PX):
        for top in range(0, _HEIGHT, _PLOT_PX):
            if rng.random() < 0.7:
                name = str(rng.choice(list(_LENGTH_AND_WIDTH)))
                size = rng.permutation(_LENGTH_AND_WIDTH[name]) * rng.uniform(0.85, 1.2)
                width, height = size.round().astype(int).tolist()
                x, y = rng.integers([_PLOT_PX - width, _PLOT_PX - height]).tolist()
                box = left + x, top + y, left + x + width, top + y + height
                _paint(pen, name, box, tuple(rng.permutation([230, 40, int(rng.integers(256))])))
                objects.append((name, box))

    noisy = np.asarray(picture) + rng.normal(0, 4, (_HEIGHT, _WIDTH, 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), objects


def _paint(pen: ImageDraw.ImageDraw, name: str, box: Box, colour: tuple[int, ...]) -> None:
    x1, y1, x2, y2 = box

    def inset(margin: int) -> Box:  # Pillow includes the far edges.
        return x1 + margin, y1 + margin, x2 - 1 - margin, y2 - 1 - margin

    if name == "person":
        pen.ellipse(inset(0), colour)
        pen.ellipse(inset(3), (40, 25, 20))
    elif name == "car":
        pen.rounded_rectangle(inset(0), 3, colour)
        pen.rectangle(inset(4), (25, 35, 50))
    else:
        pen.rectangle(inset(0), colour)
        pen.rectangle(inset(2), (235, 235, 230))


def _annotation(objects: list[tuple[str, Box]]) -> "ElementTree[Element]":
    root = Element("annotation")
    for name, box in objects:
        item = SubElement(root, "object")
        SubElement(item, "name").text = name
        corners = SubElement(item, "bndbox")
        for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True):
            SubElement(corners, tag).text = str(value)
    return ElementTree(root)
