"""One COCO file, parsed in little more memory than its own size."""

import codecs
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
import numpy as np

from dfpn_core.data.formats.source import (
    Read,
    around,
    enclosing,
    require_utf8,
    turned_by_unknown_unit,
)
from dfpn_core.data.listing import File
from dfpn_core.data.records import Floats
from dfpn_core.errors import UserError

# The columns of a row, after x1, y1, x2, y2. An image goes by its place in the file's list.
CATEGORY, IMAGE, CROWD, IGNORED = range(4, 8)
_OBJECTS_AT_ONCE = 2**16
_NO_NUMBER = re.compile(rb"(?<=[\[,:\s])(NaN|-?Infinity)(?=\s*[,\]}])")  # As Python writes them.
_NO_BOX = (math.nan,) * 4


class Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str
    width: float | None = None
    height: float | None = None


class Category(msgspec.Struct):
    id: int
    name: str
    supercategory: str | None = None


class _Object(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | None
    bbox: list[float | None] | None = None
    segmentation: msgspec.Raw = msgspec.Raw(b"null")  # Parsed only if there is no box.
    iscrowd: bool | None = None
    attributes: dict[str, Any] | list[Any] | None = None
    # Other programs put other things under these names.
    ignore: Any = None
    angle: Any = None
    rotation: Any = None


class _Content(msgspec.Struct):
    images: list[Image]
    categories: list[Category]
    annotations: list[msgspec.Raw]


class CocoFile(NamedTuple):
    images: list[Image]
    categories: list[Category]
    rows: Floats  # (N, 8). What the file does not list is NaN.

    @classmethod
    def read(cls, file: File, read: Read) -> "CocoFile":
        require_utf8(file, text := read(file))
        if b"NaN" in text or b"Infinity" in text:
            text = _NO_NUMBER.sub(b"null", text)
        start = len(codecs.BOM_UTF8) * text.startswith(codecs.BOM_UTF8)
        with _explained(file, ""):
            content = msgspec.json.decode(memoryview(text)[start:], type=_Content, strict=False)
        places = {str(image.id): place for place, image in enumerate(content.images)}
        if len(places) < len(content.images):
            raise UserError(f"Images in {file} share an id, so their boxes cannot be told apart.")
        raw, decoder = content.annotations, msgspec.json.Decoder(list[_Object], strict=False)
        rows = np.empty((len(raw), 8))
        for first in range(0, len(raw), _OBJECTS_AT_ONCE):
            with _explained(file, f" of its annotations from number {first}"):
                some = decoder.decode(msgspec.json.encode(raw[first : first + _OBJECTS_AT_ONCE]))
                rows[first : first + len(some)] = [_row(one, places, file) for one in some]
        return cls(content.images, content.categories, rows)


@contextmanager
def _explained(file: File, where: str) -> Iterator[None]:
    try:
        yield
    except msgspec.DecodeError as error:
        raise UserError(
            f"{file} is not whole COCO JSON: {error}{where}. Export it again, or remove it."
        ) from error


def _row(item: _Object, places: dict[str, int], file: File) -> tuple[float, ...]:
    is_plain = item.attributes is item.ignore is item.angle is item.rotation is None
    category = math.nan if item.category_id is None else item.category_id
    rest = category, places.get(str(item.image_id), math.nan), bool(item.iscrowd)
    if is_plain:
        return *_box(item, False, file), *rest, False
    attributes = item.attributes if isinstance(item.attributes, dict) else {}
    angles = item.angle, item.rotation, attributes.get("angle")
    box = _box(item, any(isinstance(one, int | float) and one for one in angles), file)
    if isinstance(degrees := attributes.get("rotation"), int | float):  # CVAT's.
        box = enclosing(box, degrees)
    is_ignored = any(one in (1, "1", "true") for one in (item.ignore, attributes.get("ignore")))
    return *box, *rest, is_ignored


def _box(item: _Object, is_turned: bool, file: File) -> Sequence[float]:
    values = [math.nan if value is None else value for value in item.bbox or ()]
    is_turned = bool((len(values) == 5 and values.pop()) or is_turned)
    if len(values) == 4 and not is_turned and (values[2] or values[3]):
        x, y, width, height = values
        return x, y, x + width, y + height
    if len(values) == 8:
        return around(values)
    outlines = msgspec.json.decode(item.segmentation)
    if outlines and isinstance(outlines, list):
        try:
            return around(np.hstack([np.ravel(part) for part in outlines]).astype(float).tolist())
        except (ValueError, TypeError):
            return _NO_BOX
    if outlines and not values:
        raise UserError(f"{file} has masks without a bbox. Export it with their boxes.")
    if is_turned:
        raise turned_by_unknown_unit(file)
    return [*values[:2], *values[:2]] if len(values) == 4 else _NO_BOX
