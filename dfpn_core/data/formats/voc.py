"""Pascal VOC: one XML file an image, with splits given by lists or by folders."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from xml.etree import ElementTree

from dfpn_core.data.formats.source import Skipped, Source, SourceBox, SourceImage, split_of_folder
from dfpn_core.data.formats.voc_lists import SplitLists
from dfpn_core.data.images import IMAGE_SUFFIXES

LAYOUT = "Pascal VOC (one NAME.xml for each NAME.jpg)"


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
    images, lists, source = _Images(files), SplitLists(files), Source()
    claims: dict[Path, list[SourceImage]] = defaultdict(list)
    for annotation in annotation_files(files):
        try:
            tree = _parse(annotation)
            file, split = images.find(annotation, tree), split_of_folder(annotation, root)
            boxes, size = list(_boxes(tree)), _stated_size(tree)
            claims[file].append(SourceImage(file, annotation, split, file.stem, boxes, size))
        except _UnusableError as reason:
            source.skipped.append(Skipped(str(annotation), str(reason)))

    for image in (image for rivals in claims.values() for image in rivals):
        try:
            _require_best_claim(image, claims[image.file])
            splits = lists.splits(image.annotation)
            if splits == []:
                raise _UnusableError("in none of the lists in ImageSets/Main")
            source.images += [replace(image, split=split) for split in splits or ()] or [image]
        except _UnusableError as reason:
            source.skipped.append(Skipped(str(image.annotation), str(reason)))
    source.classes = sorted({b.label for image in source.images for b in image.boxes if b.label})
    return source


class _Images:
    def __init__(self, files: Sequence[Path]) -> None:
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            is_mask = file.parent.name.startswith("Segmentation")
            if file.suffix.lower() in IMAGE_SUFFIXES and not is_mask:
                self._by_stem[file.stem].append(file)
        self._folders = {file.parent for named in self._by_stem.values() for file in named}

    def find(self, annotation: Path, tree: ElementTree.Element) -> Path:
        # The annotation's own name comes first: <filename> goes stale when files are renamed.
        stated = PureWindowsPath(tree.findtext("filename", "").strip())
        candidates = self._by_stem.get(annotation.stem) or self._by_stem.get(stated.stem, [])
        if annotation.parent in self._folders:  # Drones reuse their file names on every flight.
            candidates = [file for file in candidates if file.parent == annotation.parent]
        if not candidates:
            raise _UnusableError("no image of this name")

        def rank(image: Path) -> tuple[object, ...]:
            return *_distance(annotation, image), image.name != stated.name

        nearest, *others = sorted(candidates, key=rank)
        if others and rank(others[0]) == rank(nearest):
            raise _UnusableError(f"it could describe {nearest} or {others[0]}")
        return nearest


def _distance(annotation: Path, image: Path) -> tuple[bool, int]:
    return annotation.stem != image.stem, len(
        set(image.parent.parts) ^ set(annotation.parent.parts)
    )


def _require_best_claim(image: SourceImage, rivals: Sequence[SourceImage]) -> None:
    own = _distance(image.annotation, image.file)
    for rival in rivals:
        if rival is not image and _distance(rival.annotation, image.file) <= own:
            raise _UnusableError(f"no image of its own: {rival.annotation} describes {image.file}")


def _parse(annotation: Path) -> ElementTree.Element:
    try:
        tree = ElementTree.parse(annotation).getroot()
    except (ElementTree.ParseError, OSError, ValueError, LookupError) as error:
        raise _UnusableError(f"not readable as XML: {error}") from error
    if tree.tag != "annotation":
        raise _UnusableError(f"not Pascal VOC: its root is <{tree.tag}>, not <annotation>")
    return tree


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
