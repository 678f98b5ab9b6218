"""Doubtful labels as pictures, for the audit's page and for a run's report."""

import base64
import io
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.images import Pixels, decode
from dfpn_core.data.records import Record
from dfpn_core.geometry import centres_of, sides_of
from dfpn_core.labelling.audit import Finding
from dfpn_core.threads import map_ahead

_SIDE_PX, _LEAST_VIEW_PX, _VIEW_PER_BOX = 224, 56, 2.5
_DOUBTED, _SUGGESTED, _OTHERS = (255, 170, 0), (255, 60, 230), (60, 220, 110)


def crops(
    dataset: Dataset, findings: Sequence[tuple[Record, Finding]]
) -> list[tuple[Finding, str]]:
    """Each with a data URL. An image is decoded once, and in the order of storage."""
    by_image, urls = defaultdict(list), dict[int, str]()
    for number, (record, _) in enumerate(findings):
        by_image[record.image].append(number)

    def draw(numbers: list[int]) -> dict[int, str]:
        pixels = decode(dataset.read(findings[numbers[0]][0]))
        return {number: jpeg_url(_crop(pixels, *findings[number])) for number in numbers}

    for some in map_ahead(
        draw, (by_image[key] for key in sorted(by_image, key=lambda image: image.place))
    ):
        urls |= some
    return [(finding, urls[number]) for number, (_, finding) in enumerate(findings)]


def jpeg_url(picture: Image.Image) -> str:
    picture.save(encoded := io.BytesIO(), "JPEG", quality=85, subsampling=0)
    return data_url("image/jpeg", encoded.getvalue())


def data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _crop(pixels: Pixels, record: Record, finding: Finding) -> Image.Image:
    box = np.array(finding.box)
    side = min(max(_LEAST_VIEW_PX, round(_VIEW_PER_BOX * sides_of(box).max())), max(pixels.shape))
    room = np.subtract(pixels.shape[1::-1], side).clip(min=0)
    left, top = (centres_of(box) - side / 2).clip(0, room).astype(int)
    part = Image.fromarray(pixels[top : top + side, left : left + side])
    picture = part.crop((0, 0, side, side)).resize((_SIDE_PX, _SIDE_PX), Image.Resampling.BICUBIC)
    layers: list[tuple[Any, tuple[int, ...], int]] = [
        (record.labels.boxes, _OTHERS, 1),
        ([finding.suggested_box] if finding.suggested_box else [], _SUGGESTED, 2),
        ([finding.box] if finding.label else [], _DOUBTED, 2),
    ]
    for boxes, colour, width in layers:
        for one in (np.reshape(boxes, (-1, 4)) - (left, top) * 2) * _SIDE_PX / side:
            ImageDraw.Draw(picture).rectangle(one.tolist(), outline=colour, width=width)
    return picture
