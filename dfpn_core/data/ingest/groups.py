"""Which images are from one site, and which of those from one flight."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile

from dfpn_core.data.formats.source import Annotation
from dfpn_core.data.ingest import series
from dfpn_core.data.listing import File
from dfpn_core.data.records import UNKNOWN_FLIGHT, Split, in_sequence

# Roboflow turns NAME.jpg into NAME_jpg.rf.HASH.jpg, once for each augmented copy.
_EXPORT_MARK = re.compile(r"(_[A-Za-z]{3,4})?\.rf\.[0-9A-Za-z]+$")
_VIDEO_FRAME = re.compile(
    r"(?P<video>.+?)[-_. ](mp4|mov|avi|mkv)[-_. #].*\d|(?P<clip>.*?)[-_. ]?frame[-_ ]?\d+", re.I
)
_TILE = re.compile(
    r"(.+?)[-_ ]+(tile[-_ ]?\d.*|x[-_]?\d.*y[-_]?\d.*|r(ow)?[-_]?\d+[-_ ]*c(ol)?[-_]?\d+)", re.I
)
_VISDRONE_NAME = re.compile(r"(\d{7})_\d{5}_d_\d{7}")


class Evidence(StrEnum):
    PATTERN = "your pattern"
    FORMAT = "the format's sequence"
    FOLDER = "the subfolder"
    VIDEO = "the video's name"
    TILE = "the tile's photo"
    SERIES = "the name's series"
    TIME = "the capture time"
    NONE = "blocks of neighbours, since flights are unknown"


@dataclass(slots=True)
class Member:
    annotation: Annotation
    stem: str  # Without an export's mark.
    site: str  # Its folder, in a source that holds several sets.
    split: Split | None
    group: str = ""
    evidence: Evidence = Evidence.NONE


def grouped(annotations: Sequence[Annotation], pattern: re.Pattern[str] | None) -> list[Member]:
    """By all that can be known without opening an image. `complete` does the rest."""
    members = [
        Member(one, _EXPORT_MARK.sub("", one.image.stem), "/".join(site), one.split)
        for one, site in zip(annotations, _sites(annotations), strict=True)
    ]
    for site in by_site(members):
        wrapper = len(_shared_start(member.annotation.flight for member in site))
        for member in site:
            member.group, member.evidence = _stated(member, pattern, wrapper)
        rest = [member for member in site if member.evidence is Evidence.NONE]
        times = {m.stem: time for m in rest if (time := series.time_in(m.stem))}
        by_time = series.flights_by_time(times)
        by_series = series.series_of([member.stem for member in rest if member.stem not in by_time])
        for member in rest:
            for found, evidence in (by_time, Evidence.TIME), (by_series, Evidence.SERIES):
                if member.stem in found:
                    member.group, member.evidence = found[member.stem], evidence
    return members


def complete(members: Sequence[Member], taken: Mapping[File, float]) -> None:
    """Group those still without evidence by when they were `taken`, or else in blocks."""
    for site in by_site(member for member in members if member.evidence is Evidence.NONE):
        files = (member.annotation.image for member in site)
        by_time = series.flights_by_time({file: taken[file] for file in files if file in taken})
        stems = sorted({m.stem for m in site if m.annotation.image not in by_time}, key=in_sequence)
        length = series.block_length(len(stems))
        blocks = {stem: number // length + 1 for number, stem in enumerate(stems)}
        for member in site:
            if flight := by_time.get(member.annotation.image):
                member.group, member.evidence = flight, Evidence.TIME
            else:
                member.group = f"{UNKNOWN_FLIGHT} {blocks[member.stem]}"


def by_site(members: Iterable[Member]) -> list[list[Member]]:
    sites = defaultdict(list)
    for member in members:
        sites[member.site].append(member)
    return list(sites.values())


def describe_evidence(members: Iterable[Member]) -> str:
    counts = Counter(member.evidence for member in members).most_common()
    return "; ".join(rule if len(counts) == 1 else f"{rule} ({n} images)" for rule, n in counts)


def _sites(annotations: Sequence[Annotation]) -> list[tuple[str, ...]]:
    """A subfolder with splits of its own is a site, and then so are the subfolders beside it."""
    wrapper = len(_shared_start(annotation.flight for annotation in annotations))
    sites = {annotation.scope[wrapper:] for annotation in annotations} - {()}
    if not sites:
        return [()] * len(annotations)
    parents = {site[:depth] for site in sites for depth in range(1, len(site))}

    def site_of(flight: tuple[str, ...]) -> tuple[str, ...]:
        depth = 1
        while flight[:depth] in parents and flight[:depth] not in sites and depth < len(flight):
            depth += 1
        return flight[:depth]

    # Splits that are given for the whole source hold its other images together.
    return [
        () if one.split and not one.scope[wrapper:] else site_of(one.flight[wrapper:])
        for one in annotations
    ]


def _shared_start(flights: Iterable[tuple[str, ...]]) -> list[str]:
    """The folders that every image is in, which therefore tell no flight from another."""
    levels = zip(*set(flights), strict=False)
    return [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]


def _stated(member: Member, pattern: re.Pattern[str] | None, wrapper: int) -> tuple[str, Evidence]:
    annotation = member.annotation
    if pattern and (found := pattern.search(annotation.image.path)):
        return (found[1] if pattern.groups else None) or found[0], Evidence.PATTERN
    if annotation.sequence:
        return annotation.sequence, Evidence.FORMAT
    if found := _VISDRONE_NAME.fullmatch(member.stem):  # It is often converted to other formats.
        return found[1], Evidence.FORMAT
    if flight := annotation.flight[wrapper:]:
        return "/".join(flight), Evidence.FOLDER
    if frame := _VIDEO_FRAME.fullmatch(member.stem):
        return frame["video"] or frame["clip"] or "video", Evidence.VIDEO
    if tile := _TILE.fullmatch(member.stem):
        return tile[1], Evidence.TILE
    return "", Evidence.NONE
