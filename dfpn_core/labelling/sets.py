"""Labelled images written as a COCO, YOLO or VOC set, laid out as labelling tools want it."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, Literal, NamedTuple, get_args
from xml.etree import ElementTree

import numpy as np
import yaml

from dfpn_core.data.records import SPLITS, Labels, Split
from dfpn_core.errors import UserError
from dfpn_core.geometry import centres_of, sides_of
from dfpn_core.location import Location
from dfpn_core.threads import TRANSFER_THREADS, map_ahead

SetFormat = Literal["coco", "yolo", "voc"]

_UNSPLIT = "default"  # As CVAT calls it.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# All that a set may hold.
PATTERNS: dict[SetFormat, list[str]] = {
    "coco": ["annotations/*", *(f"images/{split}/*" for split in (*SPLITS, _UNSPLIT))],
    "yolo": [
        *("data.yaml", "classes.txt", *(f"{split}.txt" for split in SPLITS)),
        *(
            f"{kind}/{split}/*".replace("//", "/")
            for kind in ("images", "labels")
            for split in (*SPLITS, "")
        ),
    ],
    "voc": ["labelmap.txt", "Annotations/*", "JPEGImages/*", "ImageSets/Main/*"],
}


class Item(NamedTuple):
    name: str
    encoded: bytes
    width: int
    height: int
    labels: Labels
    split: Split | None = None


def require_writable(format_: str, classes: Sequence[str]) -> None:
    if format_ not in get_args(SetFormat):
        raise UserError(f"'{format_}' is not one of: {', '.join(get_args(SetFormat))}.")
    odd = [name for name in classes if _CONTROL.search(name) or (format_ == "voc" and ":" in name)]
    if odd and format_ != "coco":
        raise UserError(f"{format_} cannot hold the class name '{odd[0]}'. Use --format coco.")


def lost_in(format_: SetFormat, labels: Sequence[Labels]) -> dict[str, int]:
    """What it cannot say, and how many of each there are."""
    crowds = sum(int(one.crowd.sum()) for one in labels)
    difficult = {"difficult flags": sum(int(one.difficult.sum()) for one in labels)}
    regions = sum(len(one.ignored) for one in labels)
    lost = {
        "coco": difficult,
        "yolo": {"ignored regions": regions, "crowd boxes": crowds, **difficult},
        "voc": {"crowd flags": crowds},
    }[format_]
    lost["images' lists of unlabelled classes"] = sum(len(one.undeclared) > 0 for one in labels)
    return {what: count for what, count in lost.items() if count}


@dataclass(frozen=True)
class SetWriter:
    folder: Location
    format: SetFormat
    classes: tuple[str, ...]
    description: str

    def __call__(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yields each as it is written. The set is whole once they are through."""
        splits = defaultdict(list)
        threads = TRANSFER_THREADS if self.folder.is_remote else 4  # Each write waits for the disk.
        for item in map_ahead(self._write, _with_own_names(items), threads, ahead=1):
            splits[item.split].append(item._replace(encoded=b""))
            yield item
        indexes = {"coco": self._coco, "yolo": self._yolo, "voc": self._voc}[self.format](splits)
        for name, text in indexes:
            (self.folder / name).write(text)

    def _write(self, item: Item) -> Item:
        stem = PurePath(item.name).stem
        (self.folder / self._place(item)).write(item.encoded)
        if self.format == "yolo":
            (self.folder / "labels" / (item.split or "") / f"{stem}.txt").write(_yolo_rows(item))
        elif self.format == "voc":
            (self.folder / f"Annotations/{stem}.xml").write(_voc_xml(item, self.classes))
        return item

    def _place(self, item: Item) -> str:
        split = item.split or (_UNSPLIT if self.format == "coco" else "")
        return str(PurePath("JPEGImages" if self.format == "voc" else f"images/{split}", item.name))

    def _coco(self, splits: dict[Split | None, list[Item]]) -> Iterator[tuple[str, str]]:
        categories = [
            {"id": n, "name": name, "supercategory": ""} for n, name in enumerate(self.classes, 1)
        ]
        image_id = 0
        for split, items in splits.items():
            images, objects = [], list[dict[str, Any]]()
            for item in items:
                size = {"width": item.width, "height": item.height}
                images.append({"id": (image_id := image_id + 1), "file_name": item.name, **size})
                objects += (one | {"image_id": image_id} for one in _coco_objects(item.labels))
            content = {
                "info": {"description": self.description},
                "licenses": [],
                "categories": categories,
                "images": images,
                "annotations": [{"id": n, **one} for n, one in enumerate(objects, 1)],
            }
            yield f"annotations/instances_{split or _UNSPLIT}.json", json.dumps(content)

    def _yolo(self, splits: dict[Split | None, list[Item]]) -> Iterator[tuple[str, str]]:
        settings: dict[str, Any] = {}
        for split, items in splits.items():
            name = split or "train"
            settings[name] = f"{name}.txt"
            yield f"{name}.txt", "".join(f"./{self._place(item)}\n" for item in items)
        settings["names"] = dict(enumerate(self.classes))
        text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
        yield "data.yaml", f"# {_CONTROL.sub(' ', self.description)}\n{text}"
        yield "classes.txt", "".join(f"{name}\n" for name in self.classes)

    def _voc(self, splits: dict[Split | None, list[Item]]) -> Iterator[tuple[str, str]]:
        for split, items in splits.items():
            stems = "".join(f"{PurePath(item.name).stem}\n" for item in items)
            yield f"ImageSets/Main/{split or _UNSPLIT}.txt", stems
        names = dict.fromkeys(["background", *self.classes])
        colours = (f"{name}:{n % 256},{n // 256},0::\n" for n, name in enumerate(names))
        yield "labelmap.txt", "".join(["# label:color_rgb:parts:actions\n", *colours])


def _with_own_names(items: Iterable[Item]) -> Iterator[Item]:
    """Label files go by the stem, lists by the line, and some disks ignore case."""
    taken = {*SPLITS, "classes", "labels"}  # As label files, these would pass for lists.
    for item in items:
        name = PurePath(re.sub(r'[\\"#]|^[. ]| (?=\.\w+$)', "_", _CONTROL.sub("_", item.name)))
        stem, number = name.stem, 1
        while stem.lower() in taken:
            stem = f"{name.stem}-{(number := number + 1)}"
        taken.add(stem.lower())
        yield item._replace(name=stem + name.suffix)


def _rows(labels: Labels) -> Iterator[tuple[list[float], int, bool, bool, bool]]:
    """Box, class, difficult, crowd and ignored. Other programs pass over a region by the flags."""
    columns = labels.boxes.round(4), labels.classes, labels.difficult, labels.crowd
    for box, label, difficult, crowd in zip(*(column.tolist() for column in columns), strict=True):
        yield box, label, difficult, crowd, False
    yield from ((box, 0, True, True, True) for box in labels.ignored.round(4).tolist())


def _coco_objects(labels: Labels) -> Iterator[dict[str, Any]]:
    for (x1, y1, x2, y2), label, _, crowd, ignored in _rows(labels):
        box = [x1, y1, round(x2 - x1, 4), round(y2 - y1, 4)]
        one = {"category_id": label + 1, "bbox": box, "area": round(box[2] * box[3], 4)}
        yield one | {"segmentation": [], "iscrowd": int(crowd)} | ({"ignore": 1} if ignored else {})


def _yolo_rows(item: Item) -> str:
    labels = item.labels
    boxes = labels.boxes[~labels.crowd] / ((item.width, item.height) * 2)
    rows = np.column_stack([labels.classes[~labels.crowd], centres_of(boxes), sides_of(boxes)])
    return "".join("{:.0f} {:.9f} {:.9f} {:.9f} {:.9f}\n".format(*row) for row in rows.tolist())


def _voc_xml(item: Item, classes: Sequence[str]) -> bytes:
    def add(parent: ElementTree.Element, tag: str, **fields: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, value in fields.items():
            ElementTree.SubElement(element, name).text = (
                f"{value:.12g}" if isinstance(value, float) else str(value)
            )
        return element

    root = add(ElementTree.Element("file"), "annotation", folder="", filename=item.name)
    add(root, "size", width=item.width, height=item.height, depth=3)
    for box, label, difficult, crowd, ignored in _rows(item.labels):
        flags = {"difficult": int(difficult or crowd)} | ({"ignore": 1} if ignored else {})
        corners = dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True))
        add(add(root, "object", name=classes[label], **flags), "bndbox", **corners)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8"))
