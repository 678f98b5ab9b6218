"""Whether an image without labels is background, or has yet to be labelled."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from dfpn_core.data.formats.source import Source
from dfpn_core.data.ingest.groups import Evidence, Member
from dfpn_core.data.ingest.options import IngestOptions
from dfpn_core.data.listing import File
from dfpn_core.data.records import Split

UNLABELLED = "unlabelled: nothing says that it was labelled. If it is empty, see --background"
_RARE = 0.1
_FEW, _FEW_SHARE = 2, 0.2
# A flight that someone delivered as one, and so may have delivered before labelling it.
_DELIVERED = Evidence.PATTERN, Evidence.FORMAT, Evidence.FOLDER, Evidence.VIDEO


def labelled(members: Sequence[Member], source: Source, options: IngestOptions) -> list[Member]:
    """Those that are labelled or are background. The others join the source's skipped."""
    flights: dict[tuple[str, str], list[Member]] = defaultdict(list)
    for member in members:
        flights[member.site, member.group].append(member)
    strays = _strays(members)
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
            may_imply = options.unlabelled == "auto" and not source.lists_images
            kept += [member for member in part if member.annotation.file and not is_only_listed]
            for member in bare:
                is_implied = may_imply and (is_rare or member.annotation.image in strays)
                if is_implied or options.is_background(member.annotation.image):
                    kept.append(member)
                    implied += 1
                else:
                    source.skip(member.annotation.image, UNLABELLED)
    if implied:
        source.notes.append(f"{implied} images have no annotation, and count as background.")
    return kept


def _strays(members: Sequence[Member]) -> set[File]:
    """One or two among a folder's labelled images are no flight that waits for its labels."""
    sizes, bare = Counter(member.annotation.image.folder for member in members), defaultdict(list)
    for image in (member.annotation.image for member in members if not member.annotation.file):
        bare[image.folder].append(image)
    few = (own for folder, own in bare.items() if len(own) <= min(_FEW, _FEW_SHARE * sizes[folder]))
    return {image for own in few for image in own}


def _inherit_split(flight: Sequence[Member]) -> None:
    """Where label files give the split, an image without one has its flight's."""
    splits = {member.split for member in flight if member.annotation.file}
    if len(splits) == 1:
        for member in flight:
            member.split = member.split or next(iter(splits))
