"""One source on its way into a dataset."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dfpn_core.data.formats import read_source
from dfpn_core.data.formats.source import CLASS, Annotation, Source
from dfpn_core.data.images import about_bands
from dfpn_core.data.ingest import checks
from dfpn_core.data.ingest.duplicates import Arrival
from dfpn_core.data.ingest.groups import Member, by_site, complete, grouped
from dfpn_core.data.ingest.memory import SourceMemory
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.data.ingest.storing import Inspection
from dfpn_core.data.ingest.unlabelled import labelled
from dfpn_core.data.listing import File, Listing
from dfpn_core.data.model_labels import mark_of
from dfpn_core.data.records import Integers, Record, StoredImage
from dfpn_core.errors import UserError
from dfpn_core.location import Location

Catalogue = Mapping[str, StoredImage]


@dataclass
class Part:
    origin: str
    name: str
    memory: SourceMemory
    source: Source
    members: list[Member]

    @classmethod
    def read(cls, listing: Listing, store: Location, options: IngestOptions) -> "Part":
        """Its labels. No image is opened yet, so a misread source is refused quickly."""
        memory = SourceMemory(store, listing)
        is_bare = any(map(options.is_background, listing.files))
        source = read_source(listing, memory.read, options.format, is_bare)
        checks.require_few_boxes(source.annotations)
        checks.require_pixels(source)
        members = grouped(source.annotations, options.pattern("group"))
        if not (members := labelled(members, source, options)):
            file, reason = source.skipped[0]
            raise UserError(f"{listing.origin} holds no usable labelled image. {file}: {reason}.")
        return cls(listing.origin, listing.name, memory, source, members)

    def unknown_files(self, catalogue: Catalogue) -> list[File]:
        """The images that are new, have changed, or have gone from the shards."""
        files = dict.fromkeys(member.annotation.image for member in self.members)
        unknown = (file for file in files if self.memory.hashes.get(file, "") not in catalogue)
        return sorted(unknown, key=lambda file: file.path)

    def learn(self, files: Sequence[File], inspections: Sequence[Inspection]) -> None:
        for file, (sha256, problem, facts) in zip(files, inspections, strict=True):
            if sha256:
                self.memory.hashes[file], self.memory.facts[file] = sha256, facts
            else:
                self.memory.hashes.pop(file, None)
                self.source.reject(file, problem)

    def arrivals(
        self,
        catalogue: Catalogue,
        mapping: Integers,
        classes: int,
        names: Mapping[str, str],
        marks: Container[str],
    ) -> Iterator[Arrival]:
        """`mapping` takes its classes to the dataset's, and `names` has a name for each site."""
        source, usable = self.source, dict(self._usable(catalogue))
        self.members, images = [self.members[number] for number in usable], list(usable.values())
        checks.require_sound(
            source.rejected, len(source.rejected) + len(images), "images", self.origin
        )
        complete(self.members, self.memory.facts)
        source.notes += self._remarks()

        annotations = [member.annotation for member in self.members]
        lacking = {}
        for site in by_site(self.members):
            lists = {member.annotation.declared for member in site} - {None}
            declared = mapping[list(frozenset().union(*filter(None, lists)))] if lists else mapping
            lacking[site[0].site] = np.setdiff1d(
                np.arange(classes * source.lists_classes), declared
            )
        undeclared = [lacking[member.site] for member in self.members]
        boxes = len(source.rejected_boxes) + sum(len(annotation.rows) for annotation in annotations)
        labels = list(checks.checked_labels(annotations, images, source, mapping, undeclared))
        checks.require_sound(source.rejected_boxes, boxes, "boxes", self.origin)
        for member, one, image, own in zip(self.members, annotations, images, labels, strict=True):
            place = member.split or "train", member.group
            record = Record(_name(one), *place, image, own, one.source_id, names[member.site])
            is_marked = bool(marks) and self._mark(one, image) in marks
            yield Arrival(record, False, partial(source.skip, one.image), is_marked)

    def _mark(self, annotation: Annotation, image: StoredImage) -> str:
        """By the source's own class names, which no option has changed."""
        boxes = annotation.rows[:, :4] * (image.size * 2 if self.source.in_fractions else 1)
        names = [*self.source.classes, ""]  # The last is a region's.
        return mark_of(image.sha256, boxes, (names[int(n)] for n in annotation.rows[:, CLASS]))

    def _remarks(self) -> Iterator[str]:
        facts = {m.annotation.image: self.memory.facts[m.annotation.image] for m in self.members}
        yield from about_bands(one.bands for one in facts.values())
        if turned := [file for file, one in facts.items() if one.is_turned]:
            yield (
                f"{len(turned)} images, such as {turned[0].name}, have an EXIF rotation and are "
                "taken as a viewer shows them. If the labelling tool ignored it, their boxes are "
                "misplaced: look at the sheet of `dfpn stats`."
            )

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
