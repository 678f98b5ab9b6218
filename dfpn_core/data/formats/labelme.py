"""LabelMe: a JSON file an image, with a list of shapes."""

import codecs
import math
from collections import defaultdict

from pydantic import BaseModel, ValidationError

from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import Annotation, Read, Source, around, as_rows, require_utf8
from dfpn_core.data.listing import File, Listing, composed

LAYOUT = "LabelMe (one NAME.json for each NAME.jpg)"
_WITHOUT_AREA = "point", "points", "line", "linestrip"


class _Shape(BaseModel, coerce_numbers_to_str=True):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    flags: dict[str, bool] | None = None
    difficult: bool | None = None

    @property
    def name(self) -> str:
        return "__ignore__" if (self.flags or {}).get("ignore") else composed(self.label.strip())

    @property
    def outline(self) -> list[float]:
        if self.shape_type == "circle" and len(self.points) == 2:
            (x, y), radius = self.points[0], math.dist(*self.points)
            return [x - radius, y - radius, x + radius, y + radius]
        return [value for point in self.points for value in point]


class _Content(BaseModel):
    shapes: list[_Shape]
    imagePath: str | None = None  # noqa: N815
    imageWidth: float | None = None  # noqa: N815
    imageHeight: float | None = None  # noqa: N815


def label_files(listing: Listing, images: Images, read: Read) -> list[File]:
    def is_labelme(file: File) -> bool:
        content = read(file).replace(b"\0", b"")  # So that UTF-16 is refused by name.
        return b'"shapes"' in content and b'"categories"' not in content

    found = [file for file in listing.files if file.suffix == ".json"]
    sure = set(filter(is_labelme, found))
    # One that is empty or cut has an image's name, and lies among the others.
    folders = {file.folder for file in sure}
    return [f for f in found if f in sure or (f.folder in folders and images.has_stem(f.stem))]


def read_labels(files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source, parsed, broken = Source("shape"), {}, {}
    for file in files:
        require_utf8(file, (content := read(file)).rstrip(b"\0"))
        try:
            parsed[file] = _Content.model_validate_json(content.removeprefix(codecs.BOM_UTF8))
        except ValidationError as error:
            broken[file] = error.errors()[0]["msg"]
    source.reject_unreadable(broken, "LabelMe", images)
    pairs = list(images.pair(parsed, source.skip, lambda file: parsed[file].imagePath or ""))
    objects = {file: _objects(file, parsed[file], source) for file, _ in pairs}
    names = (parts[0].name for own in objects.values() for parts in own.values())
    index = source.collect_classes((), names)
    for file, image in pairs:
        rows = []
        for number, (first, *others) in objects[file].items():
            box = around([value for part in (first, *others) for value in part.outline])
            is_difficult = bool(first.difficult or (first.flags or {}).get("difficult"))
            rows.append([*box, index[first.name], is_difficult, False, number])
        width, height = parsed[file].imageWidth, parsed[file].imageHeight
        size = (width, height) if width and height else None
        split = images.split_of(file, image)
        source.annotations.append(Annotation(image, file, split, as_rows(rows), stated_size=size))
    return source


def _objects(file: File, content: _Content, source: Source) -> dict[int, list[_Shape]]:
    """By their first shape's number. Outlines of one label and group are parts of one object."""
    firsts, objects = dict[object, int](), defaultdict(list)
    boxed = {shape.group_id for shape in content.shapes if shape.shape_type not in _WITHOUT_AREA}
    for number, shape in enumerate(content.shapes, start=1):
        if shape.shape_type in _WITHOUT_AREA:
            if shape.group_id not in boxed - {None}:  # Else it is an object's keypoint.
                source.reject_box(file, number, f"a {shape.shape_type} is no box")
        elif shape.name != "_background_":
            is_part = shape.group_id is not None and shape.shape_type in (None, "polygon")
            key = (shape.name, shape.group_id) if is_part else number
            objects[firsts.setdefault(key, number)].append(shape)
    return objects
