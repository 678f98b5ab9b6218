"""From a source folder to a dataset version, checking every image and box on the way."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from dfpn_core.data.dataset import Dataset, shards_of
from dfpn_core.data.formats import read_source
from dfpn_core.data.formats.source import Skipped, SourceBox, SourceImage
from dfpn_core.data.images import UnreadableImageError, decode
from dfpn_core.data.records import Labels, Record, StoredImage
from dfpn_core.data.shards import EncodedImage, Shards
from dfpn_core.data.splits import fill_splits
from dfpn_core.errors import UserError
from dfpn_core.threads import map_ahead

OnProgress = Callable[[int, int], None]


def ingest_folder(
    root: Path,
    store: Path,
    on_progress: OnProgress = lambda done, total: None,
    on_note: Callable[[str], None] = lambda text: None,
) -> tuple[Dataset, list[Skipped]]:
    """Add the labelled images below `root` to `store`; also say what was left out."""
    source = read_source(root)
    skipped = source.skipped
    files = sorted({image.file for image in source.images})
    stored = _store_images(files, shards_of(store), skipped, on_progress)
    usable = [
        _without_bad_boxes(image, stored[image.file], skipped)
        for image in source.images
        if image.file in stored and _size_agrees(image, stored[image.file], skipped)
    ]
    placed = fill_splits(usable)
    for text in _cautions(source.classes, usable, placed):
        on_note(text)
    records = [
        Record(i.file.name, i.split or "train", i.group, stored[i.file], _labels(i, source.classes))
        for i in _without_copies(placed, stored, skipped)
    ]
    if not records:
        first = skipped[0]
        raise UserError(f"{root} holds no usable labelled image. {first.file}: {first.reason}.")
    return Dataset.create(store, source.classes, records), skipped


def _cautions(
    classes: Sequence[str], given: Sequence[SourceImage], placed: Sequence[SourceImage]
) -> Iterator[str]:
    if any(new.split == "val" != old.split for old, new in zip(given, placed, strict=True)):
        yield "No val split is given, so about a fifth of the training images became val."
    for a, b in combinations(classes, 2):
        if a.casefold() == b.casefold():
            yield f"'{a}' and '{b}' are two classes. If they are one, give them one spelling."


def _store_images(
    files: Sequence[Path], shards: Shards, skipped: list[Skipped], on_progress: OnProgress
) -> dict[Path, StoredImage]:
    """Decode and store the files whose bytes are new; return every readable file's place."""
    known = set(shards.catalogue())
    hashes: dict[Path, str] = {}

    def inspect(file: Path) -> EncodedImage | Skipped | None:
        try:
            encoded = file.read_bytes()
            sha256 = hashes[file] = hashlib.sha256(encoded).hexdigest()
            if sha256 in known:
                return None
            height, width, _ = decode(encoded).shape
        except (OSError, UnreadableImageError) as error:
            return Skipped(str(file), str(error))
        return EncodedImage(sha256, width, height, encoded)

    def new_images() -> Iterator[EncodedImage]:
        for done, outcome in enumerate(map_ahead(inspect, files), start=1):
            on_progress(done, len(files))
            if isinstance(outcome, Skipped):
                skipped.append(outcome)
            elif outcome and outcome.sha256 not in known:
                known.add(outcome.sha256)
                yield outcome

    shards.append(new_images())
    catalogue = shards.catalogue()
    return {file: catalogue[sha256] for file, sha256 in hashes.items() if sha256 in catalogue}


def _size_agrees(image: SourceImage, stored: StoredImage, skipped: list[Skipped]) -> bool:
    if image.stated_size is None or image.stated_size == (stored.width, stored.height):
        return True
    width, height = image.stated_size
    reason = (
        f"labelled at {width:g}x{height:g}, but the image shows as {stored.width}x{stored.height}: "
        "it was resized, or its EXIF rotation was ignored when labelling"
    )
    skipped.append(Skipped(str(image.annotation), reason))
    return False


def _without_bad_boxes(
    image: SourceImage, stored: StoredImage, skipped: list[Skipped]
) -> SourceImage:
    kept = []
    for box in image.boxes:
        if flaw := _flaw(box, stored):
            skipped.append(Skipped(str(image.annotation), f"{box.position}: {flaw}"))
        else:
            kept.append(box)
    return replace(image, boxes=kept)


def _flaw(box: SourceBox, image: StoredImage) -> str | None:
    x1, y1, x2, y2 = box.box
    if not math.isfinite(x1 + y1 + x2 + y2):
        return "a coordinate is missing or not a number"
    if x2 <= x1 or y2 <= y1:
        return "the box has no area"
    if x2 <= 0 or y2 <= 0 or x1 >= image.width or y1 >= image.height:
        return "the box lies outside the image"
    return None


def _without_copies(
    images: Sequence[SourceImage], stored: dict[Path, StoredImage], skipped: list[Skipped]
) -> Iterator[SourceImage]:
    """Keep an image whose bytes are in two splits out of the earlier one."""
    latest: dict[str, SourceImage] = {}
    order = {"test": 0, "val": 1}
    for image in sorted(images, key=lambda image: order.get(image.split or "", 2)):
        twin = latest.setdefault(stored[image.file].sha256, image)
        if twin.split == image.split:
            yield image
        else:
            reason = f"left out of {image.split}: {twin.split} has the same image, {twin.file.name}"
            skipped.append(Skipped(str(image.file), reason))


def _labels(image: SourceImage, classes: list[str]) -> Labels:
    objects = [box for box in image.boxes if box.label]
    return Labels(
        boxes=np.array([box.box for box in objects], float).reshape(-1, 4),
        classes=np.array([classes.index(box.label) for box in objects if box.label], np.int64),
        difficult=np.array([box.difficult for box in objects], bool),
        crowd=np.zeros(len(objects), bool),
        ignored=np.array([box.box for box in image.boxes if not box.label], float).reshape(-1, 4),
    )
