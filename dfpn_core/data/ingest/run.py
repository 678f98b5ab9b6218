"""One ingest: reading each source, storing its new images, and writing the version."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from pydantic import BaseModel, ValidationError

from dfpn_core.data.dataset import Dataset, is_whole, shards_of
from dfpn_core.data.ingest import groups
from dfpn_core.data.ingest.options import Classes, IngestOptions
from dfpn_core.data.ingest.part import Part, Placed
from dfpn_core.data.ingest.storing import Storer, store_images
from dfpn_core.data.ingest.summary import Ingested, SkippedFile
from dfpn_core.data.listing import Listing
from dfpn_core.data.records import SPLITS, Record
from dfpn_core.hashing import content_name, source_hash
from dfpn_core.location import Location


class _Finished(BaseModel):
    fingerprint: str | None
    result: Ingested


@dataclass
class Ingest:
    store: Location
    options: IngestOptions
    on_progress: Callable[..., None] = lambda done, total: None
    storer: Storer = store_images

    def __call__(self, listings: Sequence[Listing]) -> Ingested:
        """If no file has changed since the same request was last made, nothing is read."""
        request = content_name([[one.origin for one in listings], self.options.model_dump()])
        last, fingerprint = self.store / "sources" / f"{request}.json", _fingerprint(listings)
        with suppress(FileNotFoundError, ValidationError):
            finished = _Finished.model_validate_json(last.read_bytes())
            is_ours = finished.result.uri.parent.parent == self.store
            if (
                fingerprint
                and finished.fingerprint == fingerprint
                and is_ours
                and is_whole(finished.result.uri)
            ):
                return finished.result
        result = self._ingest(listings)
        last.write(_Finished(fingerprint=fingerprint, result=result).model_dump_json())
        return result

    def _ingest(self, listings: Sequence[Listing]) -> Ingested:
        parts = [
            Part.read(listing, self.store, self.options, len(listings) == 1) for listing in listings
        ]
        classes = Classes.of([part.source for part in parts], self.options)
        shards = shards_of(self.store)
        catalogue, placed = shards.catalogue(), list[Placed]()
        for part, mapping in zip(parts, classes.mappings, strict=True):
            new = part.unknown_files(catalogue)
            stored = self.storer(new, shards, catalogue, partial(self.on_progress, total=len(new)))
            catalogue |= {image.sha256: image for image in stored.added}
            part.learn(new, stored.inspections)
            # Two sources may give one id to different images.
            placed += part.records(catalogue, mapping, len(classes.names), keep_ids=len(parts) == 1)
            part.memory.save()
        records = list(_without_copies(placed))

        result = Ingested.of(Dataset.create(self.store, classes.names, classes.ids, records))
        skipped = [one for part in parts for one in part.source.skipped]
        result.skipped = [SkippedFile(file=file, reason=reason) for file, reason in skipped]
        result.left_out = len(skipped)
        result.unlabelled = sum(reason == groups.UNLABELLED for _, reason in skipped)
        result.grouped_by = groups.describe_rules([m for part in parts for m in part.members])
        result.notes += [note for part in parts for note in part.source.notes]
        return result


def _fingerprint(listings: Sequence[Listing]) -> str | None:
    """Stands for every file's content and the code that reads it; None if a stamp is missing."""
    if not all(file.stamp for listing in listings for file in listing.files):
        return None
    lines = (f"{file.path}\0{file.stamp}" for listing in listings for file in listing.files)
    return hashlib.sha256("\n".join([source_hash(), *lines]).encode()).hexdigest()


def _without_copies(placed: Sequence[Placed]) -> Iterator[Record]:
    """An image whose bytes are in two splits stays only in the later one."""
    latest: dict[str, Record] = {}
    for record, file, source in sorted(placed, key=lambda one: -SPLITS.index(one.record.split)):
        twin = latest.setdefault(record.image.sha256, record)
        if twin.split == record.split:
            yield record
        else:
            source.skip(
                file, f"left out of {record.split}: {twin.split} has the same image, {twin.name}"
            )
