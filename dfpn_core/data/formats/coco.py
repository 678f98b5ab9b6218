"""COCO: JSON files that list images, categories and annotations."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NotRequired

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from dfpn_core.data.formats.names import split_of_file
from dfpn_core.data.formats.pairing import Images, UnpairedError
from dfpn_core.data.formats.source import Annotation, Read, Source, as_rows, enclosing, text_of
from dfpn_core.data.listing import File, Listing, composed
from dfpn_core.errors import UserError

LAYOUT = "COCO (a JSON file with images, annotations and categories)"


class _Image(TypedDict):
    id: int | str
    file_name: str
    width: NotRequired[float | None]
    height: NotRequired[float | None]


class _Category(TypedDict):
    id: int
    name: str
    supercategory: NotRequired[str | None]


class _Attributes(TypedDict):
    rotation: NotRequired[float]


class _Object(TypedDict):
    image_id: int | str
    category_id: int | None
    bbox: NotRequired[list[float | None] | None]
    iscrowd: NotRequired[bool | None]
    attributes: NotRequired[_Attributes | list[object] | None]


class _Content(TypedDict):
    """Only these keys are kept, so outlines and licences cost no memory."""

    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Object]


def label_files(listing: Listing, images: Images, read: Read) -> list[File]:
    def is_coco(content: bytes) -> bool:
        return all(key in content for key in (b'"images"', b'"categories"', b'"annotations"'))

    found = [file for file in listing.files if file.suffix == ".json" and is_coco(read(file))]
    # The official download has keypoints and stuff beside its instances.
    others = ("person_keypoints_", "stuff_", "panoptic_")
    return [file for file in found if not file.stem.startswith(others)] or found


def read_labels(files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source = Source("annotation", lists_images=True)
    claims: dict[File, list[Annotation]] = defaultdict(list)
    for file in files:
        for annotation in _annotations(file, _parse(file, read), images, source):
            claims[annotation.image].append(annotation)

    def says_split(annotation: Annotation) -> bool:
        stem = annotation.file.stem.lower() if annotation.file else ""
        return bool(split_of_file(stem)) and "trainval" not in stem

    for image, rivals in claims.items():
        # all.json often lies beside the train.json and val.json that were cut from it.
        rivals = [rival for rival in rivals if says_split(rival)] or rivals
        if len({rival.split for rival in rivals}) < len(rivals):
            raise UserError(
                f"{image} is described twice, in {rivals[0].file} and {rivals[1].file}. "
                "Keep one description of each image."
            )
        source.annotations += rivals
    source.lists_classes = bool(source.classes)
    return source


def _parse(file: File, read: Read) -> _Content:
    try:
        return TypeAdapter(_Content).validate_json(text_of(read(file)))
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the top"
        raise UserError(f"{file} is not whole COCO JSON: {problem['msg']} at {place}.") from error


def _annotations(
    file: File, content: _Content, images: Images, source: Source
) -> Iterator[Annotation]:
    classes = _declare(content, source)
    rows = {str(image["id"]): list[list[float]]() for image in content["images"]}
    if len(rows) < len(content["images"]):
        raise UserError(f"Images in {file} share an id, so their boxes cannot be told apart.")
    for number, item in enumerate(content["annotations"], start=1):
        if item["category_id"] not in classes or str(item["image_id"]) not in rows:
            source.reject_box(file, number, "its category or its image is not listed")
        else:
            label, crowd = classes[item["category_id"]], bool(item.get("iscrowd"))
            rows[str(item["image_id"])].append([*_box(item), label, False, crowd, number])

    declared = frozenset(classes.values())
    named = split_of_file(file.stem) or images.folders.split(file.folder)
    for entry in content["images"]:
        try:
            image = images.named(entry["file_name"], file.folder, named)
        except UnpairedError as reason:
            source.skip(file, f"{entry['file_name']}: {reason}")
            continue
        width, height = entry.get("width"), entry.get("height")
        yield Annotation(
            image,
            file,
            named or images.split_of(image),
            as_rows(rows[str(entry["id"])]),
            stated_size=(width, height) if width and height else None,
            source_id=entry["id"],
            declared=declared or None,
            scope=images.folders.flight(file.folder) if split_of_file(file.stem) else (),
        )


def _declare(content: _Content, source: Source) -> dict[int | None, int]:
    """A category's id -> its class. Roboflow adds an unused parent to the real ones."""
    used = {item["category_id"] for item in content["annotations"]}
    parents = {category.get("supercategory") for category in content["categories"]}
    classes: dict[int | None, int] = {}
    for category in content["categories"]:
        is_parent = category.get("supercategory") == "none" and category["name"] in parents
        if category["id"] in used or not is_parent:
            name = composed(category["name"].strip())
            classes[category["id"]] = source.declare(name)
            source.class_ids[name] = category["id"]
    return classes


def _box(item: _Object) -> list[float]:
    values = [value for value in item.get("bbox") or [] if value is not None]
    x, y, width, height = values if len(values) == 4 else [float("nan")] * 4
    attributes = item.get("attributes")
    degrees = attributes.get("rotation", 0) if isinstance(attributes, dict) else 0
    return list(enclosing((x, y, x + width, y + height), degrees))
