"""Whether an image without labels is background, or has yet to be labelled."""

from collections import defaultdict
from collections.abc import Sequence

from dfpn_core.data.formats.source import Source
from dfpn_core.data.ingest.groups import Evidence, Member
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.data.records import Split

UNLABELLED = "unlabelled: nothing says that it was labelled. If it is empty, see --background"
_RARE = 0.1
# A flight that someone delivered as one, and so may have delivered before labelling it.
_DELIVERED = Evidence.PATTERN, Evidence.FORMAT, Evidence.FOLDER, Evidence.VIDEO


def labelled(members: Sequence[Member], source: Source, options: IngestOptions) -> list[Member]:
    """Those that are labelled or are background. The others join the source's skipped."""
    flights: dict[tuple[str, str], list[Member]] = defaultdict(list)
    for member in members:
        flights[member.site, member.group].append(member)
    has_boxes, kept, implied = any(len(one.annotation.rows) for one in members), [], 0
    for flight in flights.values():
        _inherit_split(flight)
        splits: dict[Split | None, list[Member]] = defaultdict(list)
        for member in flight:
            splits[member.split].append(member)
        for part in splits.values():
            # A COCO export lists a flight's images whether or not anyone has looked at them.
            is_only_listed = (
                source.lists_images
                and has_boxes
                and part[0].evidence in _DELIVERED
                and not any(len(member.annotation.rows) for member in flight)
            )
            bare = [member for member in part if is_only_listed or not member.annotation.file]
            is_rare = len(bare) <= _RARE * len(part) and part[0].evidence is not Evidence.NONE
            is_implied = options.unlabelled == "auto" and is_rare and not source.lists_images
            kept += [member for member in part if member.annotation.file and not is_only_listed]
            for member in bare:
                if is_implied or options.is_background(member.annotation.image):
                    kept.append(member)
                    implied += 1
                else:
                    source.skip(member.annotation.image, UNLABELLED)
    if implied:
        source.notes.append(f"{implied} images have no annotation, and count as background.")
    return kept


def _inherit_split(flight: Sequence[Member]) -> None:
    """Where label files give the split, an image without one has its flight's."""
    splits = {member.split for member in flight if member.annotation.file}
    if len(splits) == 1:
        for member in flight:
            member.split = member.split or next(iter(splits))
