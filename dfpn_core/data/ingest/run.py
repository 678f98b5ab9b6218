"""One ingest: reading each source, storing its new images, and writing the version."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from dfpn_core.data.dataset import Dataset, is_whole, shards_of
from dfpn_core.data.ingest.duplicates import Arrival, without_duplicates
from dfpn_core.data.ingest.finished import Finished
from dfpn_core.data.ingest.groups import Evidence, describe_evidence
from dfpn_core.data.ingest.options import Classes, IngestOptions
from dfpn_core.data.ingest.part import Part
from dfpn_core.data.ingest.places import PlaceMemory
from dfpn_core.data.ingest.placing import place
from dfpn_core.data.ingest.repair import repair
from dfpn_core.data.ingest.storing import Storer, store_images
from dfpn_core.data.ingest.summary import Ingested, SkippedFile
from dfpn_core.data.ingest.unchecked import only_to_train
from dfpn_core.data.ingest.unlabelled import UNLABELLED
from dfpn_core.data.listing import Listing
from dfpn_core.data.model_labels import known_marks
from dfpn_core.data.records import Record
from dfpn_core.errors import UserError
from dfpn_core.hashing import content_name, source_hash
from dfpn_core.location import Location


@dataclass
class Ingest:
    store: Location
    options: IngestOptions
    on_progress: Callable[..., None] = lambda done, total: None
    storer: Storer = store_images

    def __call__(self, listings: Sequence[Listing], versions: Sequence[Dataset] = ()) -> Ingested:
        """If no file has changed since the same request was last made, nothing is read."""
        origins = [one.origin for one in listings] + [one.version for one in versions]
        request = content_name([origins, self.options.model_dump()])
        last, fingerprint = self.store / "sources" / f"{request}.json", _fingerprint(listings)
        shards = shards_of(self.store)
        repairs = repair(shards)
        if fingerprint and (finished := Finished.at(last)) and finished.fingerprint == fingerprint:
            result = finished.result
            is_here = result.uri.parent.parent == self.store
            if is_here and is_whole(result.uri, result.sources, shards.names()):
                return result.noting(repairs)
        memory = PlaceMemory(self.store, self.options.group)
        result = self._ingest(listings, versions, memory)
        finished = Finished(fingerprint=fingerprint, result=result, places=memory.names)
        last.write(finished.model_dump_json())
        return result.noting(repairs)

    def _ingest(
        self, listings: Sequence[Listing], versions: Sequence[Dataset], memory: PlaceMemory
    ) -> Ingested:
        parts = [Part.read(listing, self.store, self.options) for listing in listings]
        self._require_options_to_apply(parts)
        declared = [(tuple(part.source.classes), part.source.class_ids) for part in parts]
        declared += [(v.classes, dict(zip(v.classes, v.class_ids, strict=True))) for v in versions]
        classes = Classes.of(declared, self.options)
        arrivals, notes = (
            self._arrivals(parts, classes, known_marks(self.store, listings)),
            list[str](),
        )
        arrivals = only_to_train(arrivals, versions, memory.places, notes)
        for version, mapping in zip(versions, classes.mappings[len(parts) :], strict=True):
            own = version.relabelled(version.records, mapping, len(classes.names))
            arrivals += _beside(arrivals, list(own), version.version)
        records = self._placed(without_duplicates(arrivals), memory, notes)

        by_split = parts[0].source.ids_by_split if parts and len(declared) == 1 else {}
        ids = {split: classes.ids_of_split(own) for split, own in by_split.items()}
        dataset = Dataset.create(self.store, classes.names, classes.ids, records, ids)
        result = Ingested.of(dataset)
        skipped = [one for part in parts for one in part.source.skipped]
        result.skipped = [SkippedFile(file=file, reason=reason) for file, reason in skipped]
        result.left_out = len(skipped)
        result.unlabelled = sum(reason == UNLABELLED for _, reason in skipped)
        result.grouped_by = describe_evidence(m for part in parts for m in part.members) or None
        result.renamed = classes.renamed
        result.notes += [note for part in parts for note in part.source.notes] + notes
        return result

    def _require_options_to_apply(self, parts: Sequence[Part]) -> None:
        options, members = self.options, [member for part in parts for member in part.members]
        if not parts and (
            options.format or options.group or options.background or options.unlabelled != "auto"
        ):
            raise UserError(
                "An ingested version keeps its images and splits. Give its source with --format, "
                "--group, --background or --unlabelled."
            )
        if options.format and all(part.source.format != options.format for part in parts):
            found = " and ".join(dict.fromkeys(part.source.format for part in parts))
            raise UserError(f"The labels are {found}, not {options.format}. Leave --format out.")
        if options.group and all(member.evidence is not Evidence.PATTERN for member in members):
            raise UserError(
                f"--group {options.group!r} matches no image's path, such as "
                f"{members[0].annotation.image.path}."
            )

    def _arrivals(self, parts: Sequence[Part], classes: Classes, marks: set[str]) -> list[Arrival]:
        shards = shards_of(self.store)
        catalogue, arrivals, names = shards.catalogue(), list[Arrival](), _source_names(parts)
        for part, mapping in zip(parts, classes.mappings, strict=False):
            new = part.unknown_files(catalogue)
            stored = self.storer(new, shards, catalogue, partial(self.on_progress, total=len(new)))
            catalogue |= {image.sha256: image for image in stored.added}
            part.learn(new, stored.inspections)
            arrivals += part.arrivals(
                catalogue, mapping, len(classes.names), names[part.origin], marks
            )
            part.memory.save()
        if len(classes.mappings) > 1:  # Two sources may give one id to different images.
            return [one._replace(record=replace(one.record, source_id=None)) for one in arrivals]
        return arrivals

    def _placed(
        self, arrivals: Sequence[Arrival], memory: PlaceMemory, notes: list[str]
    ) -> list[Record]:
        records, sources = [one.record for one in arrivals if one.is_placed], defaultdict(list)
        for arrival in arrivals:
            if arrival.is_model_labelled:
                records.append(arrival.record)
            elif not arrival.is_placed:
                sources[arrival.record.source].append(arrival.record)
        for name, given in sources.items():
            placed, chosen = place(given, memory.places)
            memory.places |= chosen
            records += placed
            made = sum(r.split == "val" for r in placed) - sum(r.split == "val" for r in given)
            if made:
                lack = "a very small" if any(r.split == "val" for r in given) else "no"
                notes.append(f"{name} gives {lack} val split, so {made} of its images go there.")
        memory.save()
        return records


def _beside(others: Sequence[Arrival], records: Sequence[Record], version: str) -> list[Arrival]:
    """An ingested version's records. A folder that has the same image has its newer labels."""
    sources = {one.record.image.sha256: one.record.source for one in others}
    newer = {one.record.image.sha256 for one in others if not one.is_placed}
    same = {r.source for r in records if sources.get(r.image.sha256) == r.source}
    namesakes = set(sources.values()) - same
    return [
        Arrival(
            replace(r, source=f"{r.source} ({version})") if r.source in namesakes else r,
            is_placed=True,
            skip=lambda reason: None,
        )
        for r in records
        if r.image.sha256 not in newer
    ]


def _source_names(parts: Sequence[Part]) -> dict[str, dict[str, str]]:
    """For each part's origin, a name for each of its sites: as much of its path as tells it."""
    paths = {
        (part.origin, site): [
            *part.origin.split("/")[:-1],
            part.name,
            *filter(None, site.split("/")),
        ]
        for part in parts
        for site in dict.fromkeys(member.site for member in part.members)
    }
    lengths = dict.fromkeys(paths, 1)
    for _ in range(max(map(len, paths.values()), default=1)):
        names = {key: "/".join(path[-lengths[key] :]) for key, path in paths.items()}
        uses = Counter(names.values())
        lengths = {key: length + (uses[names[key]] > 1) for key, length in lengths.items()}
    by_origin: dict[str, dict[str, str]] = defaultdict(dict)
    for (origin, site), name in names.items():
        by_origin[origin][site] = name
    return by_origin


def _fingerprint(listings: Sequence[Listing]) -> str | None:
    """Stands for every file's content and the code that reads it; None if a stamp is missing."""
    if not all(file.stamp for listing in listings for file in listing.files):
        return None
    lines = (f"{file.path}\0{file.stamp}" for listing in listings for file in listing.files)
    return hashlib.sha256("\n".join([source_hash(), *lines]).encode()).hexdigest()
