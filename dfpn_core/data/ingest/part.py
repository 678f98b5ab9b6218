"""One source on its way into a dataset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dfpn_core.data.formats import read_source
from dfpn_core.data.formats.source import Annotation, Source
from dfpn_core.data.ingest import checks
from dfpn_core.data.ingest.groups import Member, grouped, labelled, wrapper_of
from dfpn_core.data.ingest.memory import SourceMemory
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.data.ingest.placing import fill_splits
from dfpn_core.data.ingest.storing import Inspection
from dfpn_core.data.listing import File, Listing
from dfpn_core.data.records import Integers, Record, StoredImage
from dfpn_core.errors import UserError
from dfpn_core.location import Location

Catalogue = Mapping[str, StoredImage]


class Placed(NamedTuple):
    record: Record
    file: File
    source: Source


@dataclass
class Part:
    origin: str
    memory: SourceMemory
    source: Source
    members: list[Member]
    wrapper: list[str]

    @classmethod
    def read(
        cls, listing: Listing, store: Location, options: IngestOptions, is_alone: bool
    ) -> "Part":
        """Its labels. No image is opened yet, so a misread source is refused quickly."""
        memory = SourceMemory(store, listing)
        source = read_source(listing, memory.read, options.format)
        checks.require_few_boxes(source.annotations)
        wrapper = (
            wrapper_of(source.annotations) if memory.pins.wrapper is None else memory.pins.wrapper
        )
        video = "video" if is_alone else listing.name
        members = labelled(
            grouped(source.annotations, options.group_pattern(), wrapper, video), source
        )
        if not members:
            file, reason = source.skipped[0]
            raise UserError(f"{listing.origin} holds no usable labelled image. {file}: {reason}.")
        if implied := sum(member.annotation.file is None for member in members):
            source.notes.append(
                f"{implied} images have no labels, in groups that do. They count as background."
            )
        return cls(listing.origin, memory, source, members, wrapper)

    def unknown_files(self, catalogue: Catalogue) -> list[File]:
        """The images that are new, have changed, or have gone from the shards."""
        files = dict.fromkeys(member.annotation.image for member in self.members)
        unknown = (file for file in files if self.memory.hashes.get(file, "") not in catalogue)
        return sorted(unknown, key=lambda file: file.path)

    def learn(self, files: Sequence[File], inspections: Sequence[Inspection]) -> None:
        for file, (sha256, problem) in zip(files, inspections, strict=True):
            if sha256:
                self.memory.hashes[file] = sha256
            else:
                self.memory.hashes.pop(file, None)
                self.source.reject(file, problem)

    def records(
        self, catalogue: Catalogue, mapping: Integers, classes: int, keep_ids: bool
    ) -> Iterator[Placed]:
        """`mapping` gives the dataset's class, one of `classes`, for each of the source's."""
        source, usable = self.source, dict(self._usable(catalogue))
        members, images = [self.members[number] for number in usable], list(usable.values())
        checks.require_sound(
            source.rejected, len(source.rejected) + len(members), "images", self.origin
        )
        if fill_splits(members, self.memory.pins):
            self.memory.pins.wrapper = self.wrapper
            source.notes.append(f"{self.origin} gives no val split, so one was made by group.")

        annotations = [member.annotation for member in members]
        undeclared = np.setdiff1d(np.arange(classes), mapping)
        boxes = len(source.rejected_boxes) + sum(len(annotation.rows) for annotation in annotations)
        labels = list(checks.checked_labels(annotations, images, source, mapping, undeclared))
        checks.require_sound(source.rejected_boxes, boxes, "boxes", self.origin)
        for member, one, image, own in zip(members, annotations, images, labels, strict=True):
            source_id = one.source_id if keep_ids else None
            record = Record(
                _name(one), member.split or "train", member.group, image, own, source_id
            )
            yield Placed(record, one.image, source)

    def _usable(self, catalogue: Catalogue) -> Iterator[tuple[int, StoredImage]]:
        for number, member in enumerate(self.members):
            if sha256 := self.memory.hashes.get(member.annotation.image):
                if flaw := checks.size_flaw(member.annotation, catalogue[sha256]):
                    self.source.reject(member.annotation.image, flaw)
                else:
                    yield number, catalogue[sha256]


def _name(annotation: Annotation) -> str:
    """UAVDT numbers each sequence's frames from 1."""
    name, sequence = annotation.image.name, annotation.sequence
    return f"{sequence}_{name}" if sequence and not name.startswith(sequence) else name
