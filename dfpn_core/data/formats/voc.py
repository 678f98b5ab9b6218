"""Pascal VOC: one XML file an image, with splits given by lists or by folders."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from dfpn_core.data.formats.source import (
    Skipped,
    Source,
    SourceBox,
    SourceImage,
    split_of_folder,
    split_of_list,
)
from dfpn_core.data.images import IMAGE_SUFFIXES
from dfpn_core.data.records import Split

LAYOUT = "Pascal VOC (one NAME.xml for each NAME.jpg)"

# A set's folder -> an image's stem -> the splits that list it.
_Lists = dict[Path, dict[str, set[Split]]]


class _UnusableError(Exception):
    """An annotation file has to be left out; the message says why."""


def annotation_files(files: Sequence[Path]) -> list[Path]:
    # GIS tools leave NAME.jpg.aux.xml beside the images that they open.
    return [
        file
        for file in files
        if file.suffix.lower() == ".xml" and not file.name.lower().endswith(".aux.xml")
    ]


def read(root: Path, files: Sequence[Path]) -> Source:
    images: dict[str, list[Path]] = defaultdict(list)
    for file in files:
        is_mask = file.parent.name.startswith("Segmentation")
        if file.suffix.lower() in IMAGE_SUFFIXES and not is_mask:
            images[file.stem].append(file)
    lists = _read_lists(files)

    source = Source()
    for annotation in annotation_files(files):
        try:
            tree = _parse(annotation)
            image = _find_image(annotation, tree, images)
            boxes, size = list(_boxes(tree)), _stated_size(tree)
            source.images += (
                SourceImage(image, annotation, split, image.stem, boxes, size)
                for split in _splits(annotation, root, lists)
            )
        except _UnusableError as reason:
            source.skipped.append(Skipped(str(annotation), str(reason)))
    source.classes = sorted({b.label for image in source.images for b in image.boxes if b.label})
    return source


def _parse(annotation: Path) -> ElementTree.Element:
    try:
        tree = ElementTree.parse(annotation).getroot()
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        raise _UnusableError(f"not readable as XML: {error}") from error
    if tree.tag != "annotation":
        raise _UnusableError(f"not Pascal VOC: its root is <{tree.tag}>, not <annotation>")
    return tree


def _find_image(annotation: Path, tree: ElementTree.Element, images: dict[str, list[Path]]) -> Path:
    # The annotation's own name comes first: <filename> goes stale when files are renamed.
    stated = PureWindowsPath(tree.findtext("filename", "").strip())
    candidates = images.get(annotation.stem) or images.get(stated.stem)
    if not candidates:
        raise _UnusableError("no image of this name")

    def distance(image: Path) -> tuple[int, bool]:
        other_folders = set(image.parent.parts) ^ set(annotation.parent.parts)
        return len(other_folders), image.name != stated.name

    nearest, *others = sorted(candidates, key=distance)
    if others and distance(others[0]) == distance(nearest):
        raise _UnusableError(f"it could describe {nearest} or {others[0]}")
    return nearest


def _boxes(tree: ElementTree.Element) -> Iterator[SourceBox]:
    for number, item in enumerate(tree.findall("object"), start=1):
        name = item.findtext("name", "").strip()
        if not name:
            raise _UnusableError(f"object {number} has no <name>")
        x1, y1, x2, y2 = (
            _number(item, f"bndbox/{tag}") for tag in ("xmin", "ymin", "xmax", "ymax")
        )
        label = None if name.lower() == "dontcare" else name
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        yield SourceBox((x1, y1, x2, y2), label, f"object {number}", difficult)


def _stated_size(tree: ElementTree.Element) -> tuple[float, float] | None:
    width, height = _number(tree, "size/width"), _number(tree, "size/height")
    return (width, height) if width > 0 and height > 0 else None


def _number(element: ElementTree.Element, path: str) -> float:
    try:
        return float(element.findtext(path, ""))
    except ValueError:
        return math.nan


def _read_lists(files: Sequence[Path]) -> _Lists:
    lists: _Lists = defaultdict(lambda: defaultdict(set))
    in_main = [file for file in files if file.parent.match("ImageSets/Main")]
    # trainval.txt repeats the other two, so it comes last and places only what they did not.
    for file in sorted(in_main, key=lambda file: file.stem.lower() == "trainval"):
        if (split := split_of_list(file)) is None:
            continue
        for line in file.read_text("utf-8-sig", errors="replace").splitlines():
            entry = PureWindowsPath(line.strip())
            stem = entry.stem if entry.suffix.lower() in IMAGE_SUFFIXES else entry.name
            if stem and not (file.stem.lower() == "trainval" and lists[file.parents[2]][stem]):
                lists[file.parents[2]][stem].add(split)
    return lists


def _splits(annotation: Path, root: Path, lists: _Lists) -> Sequence[Split | None]:
    for folder in annotation.parents:
        if folder in lists:
            if splits := lists[folder].get(annotation.stem):
                return sorted(splits)
            raise _UnusableError("in none of the lists in ImageSets/Main")
    return [split_of_folder(annotation, root)]
