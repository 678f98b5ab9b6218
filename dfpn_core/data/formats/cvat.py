"""CVAT's own XML: one file for many images, or for the tracks of a video's frames."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from dfpn_core.data.formats import xml
from dfpn_core.data.formats.names import split_of_file
from dfpn_core.data.formats.pairing import Images, UnpairedError
from dfpn_core.data.formats.source import (
    REGION,
    Annotation,
    Read,
    Source,
    around,
    as_rows,
    enclosing,
)
from dfpn_core.data.listing import File, Listing, composed
from dfpn_core.errors import UserError

LAYOUT = "CVAT (an annotations.xml for images or for video)"
_START = re.compile(rb"[^<]*(<[?!][^>]*>\s*)*<annotations[\s>]")
_WITH_AREA, _WITHOUT_AREA = (
    ("box", "polygon", "ellipse", "mask"),
    ("points", "polyline", "cuboid", "skeleton"),
)


def label_files(listing: Listing, images: Images, read: Read) -> list[File]:
    return [
        file
        for file in listing.files
        if file.suffix == ".xml"
        and not images.has_stem(file.stem)
        and (file.stem == "annotations" or _START.match(read(file)[:1024].replace(b"\0", b"")))
    ]


def read_labels(files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source, trees = Source("shape", lists_images=True), {}
    for file in files:
        try:
            trees[file] = xml.parse(file, read)
        except ValueError as error:
            raise UserError(f"{file} is not whole CVAT XML: {error}. Export it again.") from error
    listed = {file: set(_listed(tree)) for file, tree in trees.items()}
    entries = {file: list(_entries(tree)) for file, tree in trees.items()}
    shapes = (shape for own in entries.values() for entry in own for shape in entry)
    used = {_label(shape) for shape in shapes if shape.tag in _WITH_AREA}
    index = source.collect_classes(set().union(*listed.values()), used)
    for file, own in entries.items():
        declared = frozenset(index[name] for name in listed[file]) - {REGION}
        splits = [split_of_file(one.get("subset", "")) or split_of_file(file.stem) for one in own]
        for entry, split in zip(own, splits, strict=True):
            try:
                image = images.named(entry.get("name", ""), file.folder, split)
            except UnpairedError as reason:
                source.skip(file, f"{entry.get('name')}: {reason}")
                continue
            width, height = _numbers(entry, "width", "height")
            source.annotations.append(
                Annotation(
                    image,
                    file,
                    split or images.split_of(file, image),
                    as_rows(_rows(entry, index, file, source)),
                    stated_size=(width, height) if width > 0 and height > 0 else None,
                    declared=declared or None,
                )
            )
        for split in set(filter(None, splits)) - {one.split for one in source.annotations}:
            raise UserError(
                f"{file} gives a {split} split, but none of its images is here. Add them."
            )
    return source


def _listed(tree: Element) -> Iterator[str]:
    for label in tree.iterfind("meta//labels/label"):
        if label.findtext("type") not in ("tag", *_WITHOUT_AREA):
            yield composed(label.findtext("name", "").strip())


def _entries(tree: Element) -> Iterator[Element]:
    """Each <image>. The tracks of a video are dealt out to one for each of its frames."""
    yield from tree.iterfind("image")
    frames: dict[int, list[Element]] = defaultdict(list)
    for track in tree.iterfind("track"):
        for shape in track:
            if (frame := xml.number(shape.get("frame"))) >= 0:
                shape.set("label", track.get("label", ""))
                frames[int(frame)] += [] if xml.is_true(shape.get("outside")) else [shape]
    if frames:
        first, last = (
            xml.number(tree.findtext(f"meta/*/{end}_frame")) for end in ("start", "stop")
        )
        step = re.search(r"step=([1-9]\d*)", tree.findtext("meta/*/frame_filter") or "")
        span = (
            range(int(first), int(last) + 1, int(step[1]) if step else 1) if last >= first else ()
        )
        for number in sorted({*frames, *span}):
            (entry := Element("image", name=f"frame_{number:06}")).extend(frames[number])
            yield entry


def _rows(
    entry: Element, index: dict[str, int], file: File, source: Source
) -> Iterator[list[float]]:
    for number, shape in enumerate(entry, start=1):
        if shape.tag in _WITHOUT_AREA:
            source.skip(file, f"{entry.get('name')}, shape {number}: <{shape.tag}> is no box")
        elif shape.tag in _WITH_AREA:
            flags = {one.get("name") for one in shape.iter("attribute") if xml.is_true(one.text)}
            label = REGION if "ignore" in flags else index[_label(shape)]
            is_crowd = bool(flags & {"iscrowd", "is_crowd"})
            yield [*_box(shape), label, "difficult" in flags, is_crowd, number]


def _box(shape: Element) -> Sequence[float]:
    degrees = xml.number(shape.get("rotation", "0"))
    if shape.tag == "box":
        return enclosing(_numbers(shape, "xtl", "ytl", "xbr", "ybr"), degrees)
    if shape.tag == "polygon":
        return around(list(map(xml.number, re.split("[;,]", shape.get("points", "")))))
    if shape.tag == "mask":
        x, y, width, height = _numbers(shape, "left", "top", "width", "height")
        return x, y, x + width, y + height
    x, y, a, b = _numbers(shape, "cx", "cy", "rx", "ry")
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    across, down = math.hypot(a * cos, b * sin), math.hypot(a * sin, b * cos)
    return x - across, y - down, x + across, y + down


def _label(shape: Element) -> str:
    return composed(shape.get("label", "").strip())


def _numbers(element: Element, *names: str) -> list[float]:
    return [xml.number(element.get(name)) for name in names]
