"""Which held-out images choose between models, and which judge the one that was chosen."""

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.records import Record


def held_out_images(dataset: Dataset) -> list[Record]:
    """Those kept for comparing a model with the champion: each source's test, or half its val."""
    return [record for record in dataset.records if record.judges]


def selection_images(dataset: Dataset) -> list[Record]:
    """The rest of val, on which epochs, trials and recipes may be chosen."""
    return [record for record in dataset.split("val") if not record.judges]
