"""Pascal VOC: one XML file an image, with splits given by lists or by folders."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

from dfpn_core.data.formats import cvat, xml
from dfpn_core.data.formats.lists import SplitLists, without_alternatives
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import (
    CLASS,
    REGION,
    Annotation,
    Read,
    Source,
    around,
    as_rows,
    enclosing,
    text_of,
    turned_by_unknown_unit,
)
from dfpn_core.data.listing import File, Listing, composed
from dfpn_core.data.records import Floats

LAYOUT = "Pascal VOC (one NAME.xml for each NAME.jpg)"
_LISTS = "/ImageSets/Main"
_CORNER = re.compile("[xy][0-9]*")


class _Parsed(NamedTuple):
    filename: str
    size: tuple[float, float] | None
    names: list[str]
    rows: Floats  # Without their classes.


def label_files(listing: Listing, images: Images, read: Read) -> list[File]:
    # GIS tools leave NAME.jpg.aux.xml beside the images that they open.
    found = [f for f in listing.files if f.suffix == ".xml" and not f.stem.lower().endswith(".aux")]
    cvats = cvat.label_files(listing, images, read)
    found = [file for file in found if file not in cvats]
    is_voc = any(images.has_stem(file.stem) or b"</annotation>" in read(file) for file in found)
    return found if is_voc else []


def read_labels(files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source, parsed, broken = Source("object"), {}, {}
    for file in files:
        try:
            parsed[file] = _parse(file, read)
        except ValueError as error:
            broken[file] = error
    pairs = list(images.pair(parsed, source.skip, lambda file: parsed[file].filename))
    source.reject_unreadable(broken, "Pascal VOC", images)

    used = (name for file, _ in pairs for name in parsed[file].names)
    index = source.collect_classes(_mapped(listing, read), used)
    for file, image in pairs:
        _, size, own_names, rows = parsed[file]
        rows[:, CLASS] = [index[name] for name in own_names]
        split = images.split_of(file, image)
        source.annotations.append(Annotation(image, file, split, rows, stated_size=size))
    source.place_in_splits = (lists := SplitLists(images)).apply
    # car_train.txt and its like are for classification.
    texts = (f for f in listing.files if f"/{f.folder}".endswith(_LISTS) and f.stem.isalnum())
    for file, named in without_alternatives(texts, source):
        scope = f"/{file.folder}".removesuffix(_LISTS).lstrip("/")
        lists.read(file, named, read, scope, is_stated=named == "val" and file.size > 0)
    return source


def _mapped(listing: Listing, read: Read) -> set[str]:
    """The classes that CVAT's labelmap.txt declares, used or not."""
    maps = (text_of(file, read) for file in listing.files if file.name == "labelmap.txt")
    names = {
        line.partition(":")[0].strip() for text in maps for line in text.splitlines() if ":" in line
    }
    return {composed(name) for name in names if name and name != "background" and name[0] != "#"}


def _parse(file: File, read: Read) -> _Parsed:
    tree = xml.parse(file, read)
    if tree.tag != "annotation":
        raise ValueError(f"its root is <{tree.tag}>, not <annotation>")
    objects = tree.findall("object")
    names = [composed(item.findtext("name", "").strip()) for item in objects]
    if "" in names:
        raise ValueError(f"object {names.index('') + 1} has no <name>")
    width, height = _numbers(tree.find("size"), "width", "height")
    size = (width, height) if width > 0 and height > 0 else None
    rows = (
        [*_box(item, file), REGION, xml.is_true(item.findtext("difficult")), False, number]
        for number, item in enumerate(objects, start=1)
    )
    names = [
        "DontCare" if xml.is_true(item.findtext("ignore")) else name
        for item, name in zip(objects, names, strict=True)
    ]
    return _Parsed(tree.findtext("filename", ""), size, names, as_rows(rows))


def _box(item: Element, file: File) -> Sequence[float]:
    if (turned := item.find("robndbox")) is not None:  # roLabelImg's, in radians.
        x, y, w, h, angle = _numbers(turned, "cx", "cy", "w", "h", "angle")
        return enclosing((x - w / 2, y - h / 2, x + w / 2, y + h / 2), math.degrees(angle))
    if item.find("bndbox/xmin") is None:
        shapes = (shape for tag in ("polygon", "bndbox") for shape in item.findall(f"{tag}//*"))
        return around([xml.number(one.text) for one in shapes if _CORNER.fullmatch(one.tag)])
    for path in "angle", "rotation", "bndbox/angle":
        if abs(xml.number(item.findtext(path))) > 0:
            raise turned_by_unknown_unit(file)
    box: Sequence[float] = _numbers(item.find("bndbox"), "xmin", "ymin", "xmax", "ymax")
    for attribute in item.iter("attribute"):
        if attribute.findtext("name") == "rotation":  # CVAT's, in degrees.
            box = enclosing(box, *_numbers(attribute, "value"))
    return box


def _numbers(parent: Element | None, *tags: str) -> list[float]:
    return [xml.number(None if parent is None else parent.findtext(tag)) for tag in tags]
