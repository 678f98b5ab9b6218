"""Which held-out images choose between models, and which judge the one that was chosen."""

from collections.abc import Sequence

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.records import Record
from dfpn_core.hashing import hash_fraction

_SMALLEST_HALF = 0.3


def judging_images(dataset: Dataset) -> list[Record]:
    """The images kept for comparing a model with the champion: `test`, or half of `val`."""
    return _test(dataset) or halves(dataset.split("val"))[1]


def choosing_images(dataset: Dataset) -> list[Record]:
    """The `val` images on which epochs, trials and recipes may be chosen."""
    val = dataset.split("val")
    return val if _test(dataset) else halves(val)[0]


def halves(val: Sequence[Record]) -> tuple[list[Record], list[Record]]:
    """The choosing half and the judging half.

    A model that was lucky on a flight's frames is lucky on its other frames, so a group stays
    whole unless that leaves one half too small.
    """
    judges = [hash_fraction("judge", record.group) < 0.5 for record in val]
    if min(sum(judges), len(val) - sum(judges)) < _SMALLEST_HALF * len(val):
        judges = [hash_fraction("judge", record.stem) < 0.5 for record in val]
    if len(set(judges)) == 1:
        judges = [bool(number % 2) for number in range(len(val))]
    choosing = [record for record, judge in zip(val, judges, strict=True) if not judge]
    return choosing, [record for record, judge in zip(val, judges, strict=True) if judge]


def _test(dataset: Dataset) -> list[Record]:
    """Empty if it has no object, since it could then judge nothing."""
    test = dataset.split("test")
    return test if any(len(record.labels.boxes) for record in test) else []
