"""COCO: JSON files that list images, categories and annotations."""

import codecs
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

import msgspec
import numpy as np

from dfpn_core.data.formats import coco_file
from dfpn_core.data.formats.coco_file import CocoFile
from dfpn_core.data.formats.names import split_of_file
from dfpn_core.data.formats.pairing import Images, UnpairedError
from dfpn_core.data.formats.source import (
    CLASS,
    DIFFICULT,
    POSITION,
    REGION,
    Annotation,
    Read,
    Source,
)
from dfpn_core.data.listing import File, Listing, composed
from dfpn_core.data.records import Floats, Split
from dfpn_core.errors import UserError

LAYOUT = "COCO (a JSON file with images, annotations and categories)"
_KEYS = b'"images"', b'"categories"', b'"annotations"'


def label_files(listing: Listing, images: Images, read: Read) -> list[File]:
    """Also those that should be COCO and are broken, so that reading refuses them by name."""

    def is_coco(file: File) -> bool:
        content = read(file)
        keys = sum(key in content for key in _KEYS)
        if keys == len(_KEYS):
            return True
        words = f"{file.folder.rpartition('/')[2]} {file.stem}".lower()
        is_named = split_of_file(file.stem) or any(w in words for w in ("coco", "annotation"))
        is_likely = is_named or keys or b'"images"' in content[: 2**16].replace(b"\0", b"")
        return bool(is_likely) and not images.has_stem(file.stem) and not _has_content(content)

    found = [file for file in listing.files if file.suffix == ".json" and is_coco(file)]
    # The official download has keypoints and stuff beside its instances.
    others = ("person_keypoints_", "stuff_", "panoptic_")
    return [file for file in found if not file.stem.startswith(others)] or found


def _has_content(text: bytes) -> bool:
    """Whether it is whole JSON of some other kind, such as results, and more than `{}`."""
    text = text.removeprefix(codecs.BOM_UTF8)
    for document in text, text[: 2**16].partition(b"\n")[0]:  # A log has one on each line.
        with suppress(msgspec.DecodeError):
            msgspec.json.decode(document, type=msgspec.Raw)
            return b"".join(text[:64].split()) != b"{}"
    return False


def read_labels(files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source = Source("annotation", lists_images=True)
    claims: dict[File, list[Annotation]] = defaultdict(list)
    for file in files:
        for annotation in _annotations(file, CocoFile.read(file, read), images, source):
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
                "Keep one description of each image, or give one of these files as the source."
            )
        source.annotations += rivals
    source.lists_classes = bool(source.classes)
    if "train" in source.ids_by_split:  # A made val is cut from it.
        source.ids_by_split.setdefault("val", source.ids_by_split["train"])
    return source


def _annotations(
    file: File, content: CocoFile, images: Images, source: Source
) -> Iterator[Annotation]:
    named = split_of_file(file.stem) or images.folders.split(file.folder)
    classes = _declare(content, named, source)
    declared, absent = frozenset(classes.values()), []
    for entry, rows in zip(content.images, _by_image(file, content, classes, source), strict=True):
        try:
            image = images.named(entry.file_name, file.folder, named)
        except UnpairedError as reason:
            source.skip(file, f"{entry.file_name}: {reason}")
            absent.append(source.skipped[-1].reason)
            continue
        yield Annotation(
            image,
            file,
            named or images.split_of(image),
            rows,
            stated_size=(entry.width, entry.height) if entry.width and entry.height else None,
            source_id=entry.id,
            declared=declared or None,
            scope=images.folders.flight(file.folder) if split_of_file(file.stem) else (),
        )
    if named and len(absent) == len(content.images):
        lack = f"none of its images is here ({absent[0]})" if absent else "it lists no image"
        raise UserError(
            f"{file} gives the {named} split, but {lack}. Add them, or remove the file."
        )


def _declare(content: CocoFile, split: Split | None, source: Source) -> dict[int, int]:
    """A category's id -> its class. Roboflow adds an unused parent to the real ones."""
    used = set(np.unique(content.rows[:, coco_file.CATEGORY]).tolist())
    parents = {category.supercategory for category in content.categories}
    classes, ids = {}, {}
    for category in content.categories:
        is_parent = category.supercategory == "none" and category.name in parents
        if category.id in used or not is_parent:
            name = composed(category.name.strip())
            classes[category.id], ids[name] = source.declare(name), category.id
    source.class_ids |= ids
    source.ids_by_split |= {split: ids} if split else {}
    return classes


def _by_image(
    file: File, content: CocoFile, classes: dict[int, int], source: Source
) -> list[Floats]:
    """Each listed image's rows. They are changed in place, since there may be millions."""
    rows = content.rows
    owners, categories = rows[:, coco_file.IMAGE].copy(), rows[:, coco_file.CATEGORY]
    is_listed = np.isin(categories, list(classes)) & np.isfinite(owners)
    for number in np.flatnonzero(~is_listed).tolist():
        source.reject_box(file, number + 1, "its category or its image is not listed")
    owners[~is_listed] = np.inf
    ids = sorted(classes)
    labels = np.array([*map(classes.get, ids), REGION])[np.searchsorted(ids, categories)]
    rows[:, CLASS] = np.where(rows[:, coco_file.IGNORED], REGION, labels)
    rows[:, DIFFICULT], rows[:, POSITION] = False, np.arange(1, len(rows) + 1)
    order = owners.argsort(kind="stable")
    for column in rows.T:
        column[:] = column[order]
    ends = np.searchsorted(owners[order], range(1, len(content.images) + 1))
    return np.split(rows, ends)[:-1]
