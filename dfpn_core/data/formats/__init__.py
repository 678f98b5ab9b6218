"""Recognising a source's label format and reading it."""

import re
import shlex
from collections import Counter
from typing import Literal

from dfpn_core.data.formats import coco, uavdt, visdrone, voc, yolo
from dfpn_core.data.formats.agreement import disagreement, fullness
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import Annotation, Read, Source
from dfpn_core.data.listing import File, Listing
from dfpn_core.errors import UserError

FormatName = Literal["coco", "uavdt", "visdrone", "voc", "yolo"]
LABEL_SUFFIXES = frozenset({".json", ".labels", ".names", ".txt", ".xml", ".yaml", ".yml"})
_FORMATS = {"coco": coco, "uavdt": uavdt, "visdrone": visdrone, "voc": voc, "yolo": yolo}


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
        raise _nothing_in(listing)
    sources = [_read(name, files, listing, images, read) for name, files in found.items()]
    sources = sources or [_read("yolo", [], listing, images, read)]
    best = max(sources, key=fullness)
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
    reader, folders = _FORMATS[name], images.folders
    source: Source = reader.read_labels(files, listing, images, read)
    source.format = name
    described = {annotation.image for annotation in source.annotations}
    skipped = {file for file, _ in source.skipped}
    source.annotations += [
        Annotation(image, None, images.split_of(image))
        for image in images.all
        if image not in described and str(image) not in skipped
    ]
    for annotation in source.annotations:
        annotation.flight = folders.flight(annotation.image.folder)
        annotation.scope = annotation.scope or folders.scope(annotation.image.folder)
    if hasattr(reader, "split_lists"):
        reader.split_lists(listing, images, read, source).apply(source)
    for annotation in source.annotations:  # A folder of label files alone is no site.
        if annotation.flight[: len(annotation.scope)] != annotation.scope:
            annotation.scope = folders.scope(annotation.image.folder)
    return source


def _nothing_in(listing: Listing) -> UserError:
    suffixes = Counter(file.suffix or "(no suffix)" for file in listing.files)
    content = ", ".join(f"{count} {suffix}" for suffix, count in suffixes.most_common(5))
    name = shlex.quote(re.escape(listing.name))
    return UserError(
        f"{listing.origin} holds no labelled images that dfpn reads. "
        f"Found: {content or 'no files'}. "
        f"Expected: {'; or '.join(reader.LAYOUT for reader in _FORMATS.values())}. "
        f"For images that show nothing, add --background {name}."
    )
