"""Recognising a source's label format and reading it."""

import re
import shlex
from collections import Counter
from typing import Literal

from dfpn_core.data.formats import (
    coco,
    cvat,
    dota,
    labelme,
    uavdt,
    visdrone,
    visdrone_video,
    voc,
    yolo,
)
from dfpn_core.data.formats.agreement import disagreement, fullness
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import Annotation, Read, Reader, Source
from dfpn_core.data.images import IMAGE_SUFFIXES
from dfpn_core.data.listing import File, Listing, passed_over
from dfpn_core.errors import UserError

FormatName = Literal[
    "coco", "cvat", "dota", "labelme", "uavdt", "visdrone", "visdrone-video", "voc", "yolo"
]
LABEL_SUFFIXES = frozenset({".json", ".labels", ".names", ".txt", ".xml", ".yaml", ".yml"})
_ABOUT_THE_SET = {".cache", ".data", ".db", ".ini", ".md", ".pdf", ".zip"}
_FORMATS: dict[str, Reader] = {
    "coco": coco,
    "cvat": cvat,
    "dota": dota,
    "labelme": labelme,
    "uavdt": uavdt,
    "visdrone": visdrone,
    "visdrone-video": visdrone_video,
    "voc": voc,
    "yolo": yolo,
}


def read_source(
    listing: Listing,
    read: Read = File.read,
    preferred: FormatName | None = None,
    is_bare: bool = False,
) -> Source:
    """Every image of the source comes back with an annotation, or among the skipped.

    It `is_bare` if it may be images alone.
    """
    images = Images(listing)
    found = {
        n: files for n, r in _FORMATS.items() if (files := r.label_files(listing, images, read))
    }
    if preferred and preferred in found:
        found = {preferred: found[preferred]}
    if not images.all or not (found or is_bare):
        raise _nothing_in(listing, images)
    sources = [_read(name, files, listing, images, read) for name, files in found.items()]
    sources = sources or [_read("yolo", [], listing, images, read)]
    best = max(sources, key=fullness) if sources[1:] else sources[0]
    best.notes += passed_over(listing, IMAGE_SUFFIXES | LABEL_SUFFIXES | _ABOUT_THE_SET)
    if len(sources) > 1:
        best.notes.append(f"{listing.origin} has labels in several formats; {best.format} is read.")
    for other in sources:
        if other is not best and (image := disagreement(best, other)):
            both = (f"{one.format} ({found[one.format][0].path})" for one in (best, other))
            raise UserError(
                f"{listing.origin} has labels in more than one format, {' and '.join(both)}, which "
                f"differ on {image.path}. Choose one, as with --format {best.format}; or if they "
                "are in different folders, give each as a source."
            )
    return best


def _read(name: str, files: list[File], listing: Listing, images: Images, read: Read) -> Source:
    source, folders = _FORMATS[name].read_labels(files, listing, images, read), images.folders
    source.format = name
    described = {annotation.image for annotation in source.annotations}
    skipped = {file for file, _ in source.skipped}
    twins = {(image.folder, image.stem): image for image in images.all if image in described}
    for image in (one for one in images.all if one not in described and str(one) not in skipped):
        if twin := twins.get((image.folder, image.stem)):  # It shows the same objects.
            source.skip(image, f"{twin.name} has the same name, and the labels")
        else:
            source.annotations.append(Annotation(image, None, images.split_of(image)))
    for annotation in source.annotations:
        annotation.flight = folders.flight(annotation.image.folder)
        annotation.scope = annotation.scope or folders.scope(annotation.image.folder)
    if source.place_in_splits:
        source.place_in_splits(source)
    for annotation in source.annotations:  # A folder of label files alone is no site.
        if annotation.flight[: len(annotation.scope)] != annotation.scope:
            annotation.scope = folders.scope(annotation.image.folder)
    return source


def _nothing_in(listing: Listing, images: Images) -> UserError:
    labels = [file for file in listing.files if file.suffix in (".txt", ".xml", ".json")]
    if images.all and len(labels) > max(2, len(images.all) / 2):
        return UserError(
            f"No label file in {listing.origin} has an image's name, as {labels[-1].path} and "
            f"{images.all[-1].path} show. Give each its image's name, with its own suffix."
        )
    suffixes = Counter(file.suffix or "(no suffix)" for file in listing.files)
    content = ", ".join(f"{count} {suffix}" for suffix, count in suffixes.most_common(5))
    name = shlex.quote(re.escape(listing.name))
    return UserError(
        f"{listing.origin} holds no labelled images that dfpn reads. "
        f"Found: {content or 'no files'}. "
        f"Expected: {'; or '.join(reader.LAYOUT for reader in _FORMATS.values())}. "
        f"For images that show nothing, add --background {name}."
    )
