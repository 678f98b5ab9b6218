"""Which images are trained on, which choose between models, and which judge them."""

from collections.abc import Sequence
from dataclasses import replace

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.formats.source import SourceImage
from dfpn_core.data.records import Record
from dfpn_core.hashing import hash_fraction

_VAL_SHARE = 0.2


def fill_splits(images: Sequence[SourceImage]) -> list[SourceImage]:
    """Honour the given splits. The rest is `train`, less a hashed `val` if none was given."""
    images = [replace(image, split=image.split or "train") for image in images]
    draws = {i.group: hash_fraction("split", i.group) for i in images if i.split == "train"}
    if len(draws) < 2 or any(image.split == "val" for image in images):
        return images
    lowest, highest = min(draws.values()), max(draws.values())
    # However few the groups, each side gets at least one.
    val = {g for g, draw in draws.items() if draw == lowest or draw < min(_VAL_SHARE, highest)}
    return [
        replace(image, split="val") if image.split == "train" and image.group in val else image
        for image in images
    ]


def judging_images(dataset: Dataset) -> list[Record]:
    """The images kept for comparing a model with the champion: `test`, or half of `val`."""
    return dataset.split("test") or [r for r in dataset.split("val") if _is_kept_back(r)]


def choosing_images(dataset: Dataset) -> list[Record]:
    """The `val` images on which epochs and recipes may be chosen."""
    judging = {record.image.sha256 for record in judging_images(dataset)}
    return [record for record in dataset.split("val") if record.image.sha256 not in judging]


def _is_kept_back(record: Record) -> bool:
    return hash_fraction("judge", record.stem) < 0.5
