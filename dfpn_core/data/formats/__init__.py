"""Recognising a source's label format and reading it."""

from collections import Counter
from typing import Literal

from dfpn_core.data.formats import coco, uavdt, visdrone, voc, yolo
from dfpn_core.data.formats.pairing import Images
from dfpn_core.data.formats.source import Annotation, Read, Source
from dfpn_core.data.listing import File, Listing
from dfpn_core.errors import UserError

FormatName = Literal["coco", "uavdt", "visdrone", "voc", "yolo"]
LABEL_SUFFIXES = frozenset({".json", ".labels", ".names", ".txt", ".xml", ".yaml", ".yml"})
_FORMATS = {"coco": coco, "uavdt": uavdt, "visdrone": visdrone, "voc": voc, "yolo": yolo}


def read_source(
    listing: Listing, read: Read = File.read, chosen: FormatName | None = None
) -> Source:
    """Every image of the source comes back with an annotation, or among the skipped."""
    images = Images(listing)
    name, files = _recognise(listing, images, read, chosen)
    reader = _FORMATS[name]
    source: Source = reader.read_labels(files, listing, images, read)

    described = {annotation.image for annotation in source.annotations}
    skipped = {file for file, _ in source.skipped}
    source.annotations += [
        Annotation(image, None, images.split_of(image))
        for image in images.all
        if image not in described and str(image) not in skipped
    ]
    for annotation in source.annotations:
        annotation.flight = images.folders.flight(annotation.image.folder)
    if hasattr(reader, "split_lists"):
        reader.split_lists(listing, images, read, source).apply(source)
    return source


def _recognise(
    listing: Listing, images: Images, read: Read, chosen: FormatName | None
) -> tuple[str, list[File]]:
    wanted = {chosen: _FORMATS[chosen]} if chosen else _FORMATS
    found = {n: files for n, r in wanted.items() if (files := r.label_files(listing, images, read))}
    if not found or not images.all:
        suffixes = Counter(file.suffix or "(no suffix)" for file in listing.files)
        content = ", ".join(f"{count} {suffix}" for suffix, count in suffixes.most_common(5))
        raise UserError(
            f"{listing.origin} holds no labelled images that dfpn reads. "
            f"Found: {content or 'no files'}. "
            f"Expected: {'; or '.join(reader.LAYOUT for reader in wanted.values())}."
        )
    if len(found) > 1:
        examples = " and ".join(f"{name} ({files[0]})" for name, files in found.items())
        raise UserError(
            f"{listing.origin} has labels in more than one format: {examples}. "
            f"Choose one with --format {min(found)}."
        )
    return found.popitem()
