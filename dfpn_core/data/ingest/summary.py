"""What an ingest tells the user about the version that it made."""

import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import combinations

from pydantic import BaseModel

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.records import SPLITS, Record, Split
from dfpn_core.location import Location

_NO_CLASS = re.compile(r"_*(ignored?([-_ ]?(region|area)s?)?|do(n.?t|[-_ ]not)[-_ ]?care)_*", re.I)


class SplitCounts(BaseModel):
    images: int
    objects: int
    ignored: int  # Regions.
    background: int  # Images without an object.
    sharing_group_with_train: int  # With those that may, since their flight is unknown.

    @classmethod
    def of(cls, records: Sequence[Record], trained: set[tuple[str, str | None]]) -> "SplitCounts":
        return cls(
            images=len(records),
            objects=sum(len(record.labels.boxes) for record in records),
            ignored=sum(len(record.labels.ignored) for record in records),
            background=sum(not len(record.labels.boxes) for record in records),
            sharing_group_with_train=sum(
                record.split != "train" and _flight(record) in trained for record in records
            ),
        )


class SkippedFile(BaseModel):
    file: str
    reason: str


class DataSummary(BaseModel):
    version: str
    uri: Location
    classes: tuple[str, ...]
    splits: dict[Split, SplitCounts]
    sources: list[str] = []
    flights_known: bool = True
    renamed: dict[str, str] = {}  # By --rename.
    grouped_by: str | None = None  # None for a version that was only opened.
    unlabelled: int = 0  # Images that were left out for that reason.
    left_out: int = 0  # Everything that was, images and boxes.


class Ingested(DataSummary):
    """A dataset version, and what was left out of it."""

    skipped: list[SkippedFile] = []
    notes: list[str] = []

    @classmethod
    def of(cls, dataset: Dataset) -> "Ingested":
        trained = set(map(_flight, dataset.split("train")))
        splits = {split: SplitCounts.of(dataset.split(split), trained) for split in SPLITS}
        return cls(
            version=dataset.version,
            uri=dataset.location,
            classes=dataset.classes,
            splits=splits,
            sources=dataset.sources,
            flights_known=all(record.has_known_flight for record in dataset.records),
            notes=list(_cautions(dataset.classes)),
        )

    def noting(self, notes: Sequence[str]) -> "Ingested":
        return self.model_copy(update={"notes": [*notes, *self.notes]})


def _flight(record: Record) -> tuple[str, str | None]:
    """A flight's name holds in any source. All of a source's unknown flights may be one."""
    return (record.group, None) if record.has_known_flight else ("", record.source)


def _cautions(classes: Sequence[str]) -> Iterator[str]:
    for name in filter(_NO_CLASS.fullmatch, classes):
        yield f"'{name}' is a class. If it marks regions, add --ignore {shlex.quote(name)}."
    for a, b in combinations(classes, 2):
        if a.casefold() == b.casefold():
            yield f"'{a}' and '{b}' are two classes. If they are one, add --rename '{b}={a}'."
