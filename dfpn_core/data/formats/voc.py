"""Pascal VOC: one XML file an image, with splits given by lists or by folders."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, NoReturn
from xml.etree import ElementTree

from dfpn_core.data.formats.lists import SplitLists, without_alternatives
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import (
    CLASS,
    REGION,
    Annotation,
    Read,
    Source,
    as_rows,
    enclosing,
    text_of,
)
from dfpn_core.data.listing import File, Listing, composed
from dfpn_core.data.records import Floats

LAYOUT = "Pascal VOC (one NAME.xml for each NAME.jpg)"
_LISTS = "/ImageSets/Main"


class _Parsed(NamedTuple):
    filename: str
    size: tuple[float, float] | None
    names: list[str]
    rows: Floats  # Without their classes.


class _WithoutEntities(ElementTree.TreeBuilder):
    def doctype(self, *declaration: object) -> NoReturn:
        raise ValueError("it has a DOCTYPE, whose entities are not expanded")


def label_files(listing: Listing, images: Images, read: Read) -> list[File]:
    # GIS tools leave NAME.jpg.aux.xml beside the images that they open.
    found = [f for f in listing.files if f.suffix == ".xml" and not f.stem.lower().endswith(".aux")]
    return (
        found if any(b"</annotation>" in read(f) or images.has_stem(f.stem) for f in found) else []
    )


def read_labels(files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source, parsed, broken = Source("object"), {}, {}
    for file in files:
        try:
            parsed[file] = _parse(read(file))
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            source.skip(file, f"not readable as Pascal VOC: {error}")
            broken[file] = error
    pairs = list(images.pair(parsed, source.skip, lambda file: parsed[file].filename))
    # Without this, the image of a broken file would pass for background.
    for file, image in images.pair(broken, lambda file, reason: None):
        source.reject(image, f"its annotation {file.name} is not readable: {broken[file]}")

    mapped = _mapped(listing, read)
    names = {name for file, _ in pairs for name in parsed[file].names} | mapped
    source.lists_classes = bool(mapped)
    source.classes = sorted(name for name in names if name.lower() != "dontcare")
    index = {name: number for number, name in enumerate(source.classes)}
    for file, image in pairs:
        _, size, own_names, rows = parsed[file]
        rows[:, CLASS] = [index.get(name, REGION) for name in own_names]
        split = images.split_of(file, image)
        source.annotations.append(Annotation(image, file, split, rows, stated_size=size))
    return source


def split_lists(listing: Listing, images: Images, read: Read, source: Source) -> SplitLists:
    lists = SplitLists(images)
    # car_train.txt and its like are for classification.
    files = (f for f in listing.files if f"/{f.folder}".endswith(_LISTS) and f.stem.isalnum())
    for file, split in without_alternatives(files, source):
        lists.read(file, split, read, f"/{file.folder}".removesuffix(_LISTS).lstrip("/"))
    return lists


def _mapped(listing: Listing, read: Read) -> set[str]:
    """The classes that CVAT's labelmap.txt declares, used or not."""
    maps = (text_of(read(file)) for file in listing.files if file.name == "labelmap.txt")
    names = {
        line.partition(":")[0].strip() for text in maps for line in text.splitlines() if ":" in line
    }
    return {composed(name) for name in names if name and name != "background" and name[0] != "#"}


def _parse(content: bytes) -> _Parsed:
    tree = ElementTree.fromstring(
        content.lstrip(), ElementTree.XMLParser(target=_WithoutEntities())
    )
    if tree.tag != "annotation":
        raise ValueError(f"its root is <{tree.tag}>, not <annotation>")
    objects = tree.findall("object")
    names = [composed(item.findtext("name", "").strip()) for item in objects]
    if "" in names:
        raise ValueError(f"object {names.index('') + 1} has no <name>")
    width, height = _numbers(tree.find("size"), "width", "height")
    size = (width, height) if width > 0 and height > 0 else None
    return _Parsed(tree.findtext("filename", ""), size, names, as_rows(_rows(objects)))


def _rows(objects: Sequence[ElementTree.Element]) -> Iterator[list[float]]:
    for number, item in enumerate(objects, start=1):
        box: Sequence[float] = _numbers(item.find("bndbox"), "xmin", "ymin", "xmax", "ymax")
        for attribute in item.iter("attribute"):
            if attribute.findtext("name") == "rotation":
                box = enclosing(box, *_numbers(attribute, "value"))
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        yield [*box, REGION, difficult, False, number]


def _numbers(parent: ElementTree.Element | None, *tags: str) -> list[float]:
    try:
        return [float("nan" if parent is None else parent.findtext(tag, "")) for tag in tags]
    except ValueError:
        return [math.nan] * len(tags)
