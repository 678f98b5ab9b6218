"""Which images are from one flight."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from dfpn_core.data.formats.source import Annotation
from dfpn_core.data.images import Facts
from dfpn_core.data.ingest import series
from dfpn_core.data.ingest.sites import shared_start, sites_of
from dfpn_core.data.listing import File
from dfpn_core.data.records import UNKNOWN_FLIGHT, Split, in_sequence

_VIDEO_FRAME = re.compile(
    r"(?P<video>.+?)[-_. ](mp4|mov|avi|mkv)[-_. #].*\d|(?P<clip>.*?)[-_. ]?frame[-_ ]?\d+", re.I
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
    stem: str  # Its photo's, without a tool's marks.
    site: str  # Its folder, in a source that holds several sets.
    split: Split | None
    group: str = ""
    evidence: Evidence = Evidence.NONE


def grouped(annotations: Sequence[Annotation], pattern: re.Pattern[str] | None) -> list[Member]:
    """By all that can be known without opening an image. `complete` does the rest."""
    stems = series.unmarked([one.image.stem for one in annotations])
    members = [
        Member(one, stem, "/".join(site), one.split)
        for one, stem, site in zip(annotations, stems, sites_of(annotations), strict=True)
    ]
    for site in by_site(members):
        wrapper = len(shared_start(member.annotation.flight for member in site))
        tiles = [
            (member, tile[1]) for member in site if (tile := series.TILE.fullmatch(member.stem))
        ]
        for member, photo in tiles:
            member.stem = photo
        for member in site:
            member.group, member.evidence = _stated(member, pattern, wrapper)
        _doubt_videos([member for member in site if member.evidence is Evidence.VIDEO])
        rest = [member for member in site if member.evidence is Evidence.NONE]
        by_time = series.flights_by_time(series.times_in({member.stem for member in rest}))
        by_series = series.series_of([member.stem for member in rest if member.stem not in by_time])
        for member in rest:
            for found, evidence in (by_time, Evidence.TIME), (by_series, Evidence.SERIES):
                if member.stem in found:
                    member.group, member.evidence = found[member.stem], evidence
        for member, photo in tiles:
            if member.evidence is Evidence.NONE:
                member.group, member.evidence = photo, Evidence.TILE
    return members


def _doubt_videos(frames: Sequence[Member]) -> None:
    """If nearly every frame has a video of its own, that part of its name is something else."""
    if len({one.group for one in frames}) > max(0.8 * len({one.stem for one in frames}), 4):
        for member in frames:
            member.group, member.evidence = "", Evidence.NONE


def complete(members: Sequence[Member], facts: Mapping[File, Facts]) -> None:
    """Group those still without evidence by when they were taken, or else in blocks."""
    for site in by_site(member for member in members if member.evidence is Evidence.NONE):
        files = (member.annotation.image for member in site)
        by_time = series.flights_by_time(
            {file: time for file in files if (time := facts[file].taken)}
        )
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
    return "", Evidence.NONE
