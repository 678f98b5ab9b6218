"""Which images belong together, and what an image without labels is."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from dfpn_core.data.formats.source import Annotation, Source
from dfpn_core.data.records import Split
from dfpn_core.errors import UserError

# Roboflow turns NAME.jpg into NAME_jpg.rf.HASH.jpg, once for each augmented copy.
_EXPORT_MARK = re.compile(r"(_[A-Za-z]{3,4})?\.rf\.[0-9A-Za-z]+$")
_VIDEO_FRAME = re.compile(
    r"(?P<video>.+?)[-_. ](mp4|mov|avi|mkv)[-_. #].*\d|(?P<clip>.*?)[-_. ]?frame[-_ ]?\d+", re.I
)
_ALONE = "the image"
UNLABELLED = "unlabelled: nothing in its group and split has an annotation"


@dataclass(slots=True)
class Member:
    annotation: Annotation
    group: str
    rule: str  # Where the group's name is from.
    split: Split | None


def wrapper_of(annotations: Sequence[Annotation]) -> list[str]:
    """The folders that every image is in, which therefore tell no flight from another."""
    flights = {annotation.flight for annotation in annotations}
    shared = takewhile(lambda names: len(set(names)) == 1, zip(*flights, strict=False))
    return [names[0] for names in shared]


def grouped(
    annotations: Sequence[Annotation],
    pattern: re.Pattern[str] | None,
    wrapper: Sequence[str],
    video: str,
) -> list[Member]:
    """`video` names the one that frames are from if their own names do not."""
    members = [
        Member(one, *_group(one, pattern, tuple(wrapper), video), one.split) for one in annotations
    ]
    if pattern and not any(member.rule == "your pattern" for member in members):
        raise UserError(
            f"--group {pattern.pattern!r} matches no image's path, such as "
            f"{annotations[0].image.path}."
        )
    return members


def describe_rules(members: Sequence[Member]) -> str:
    counts = Counter(member.rule for member in members).most_common()
    return ", ".join(rule if len(counts) == 1 else f"{rule} ({n} images)" for rule, n in counts)


def labelled(members: Sequence[Member], source: Source) -> list[Member]:
    """An image without labels is background, unless its whole group has yet to be labelled."""
    splits: dict[str, set[Split | None]] = defaultdict(set)
    for member in filter(_is_labelled, members):
        splits[member.group].add(member.split)
    kept = []
    for member in members:
        known = splits.get(member.group, set())
        # A test split may be published without its labels.
        if not known or member.split not in (None, *known):
            source.skip(member.annotation.image, UNLABELLED)
            continue
        if (
            member.annotation.file is None
            and member.split is None
            and len(splits[member.group]) == 1
        ):
            (member.split,) = splits[member.group]
        kept.append(member)
    return kept


def _is_labelled(member: Member) -> bool:
    annotation = member.annotation
    # A COCO export lists a flight's images whether or not anyone has looked at them.
    is_only_listed = annotation.source_id is not None and member.rule != _ALONE
    return bool(len(annotation.rows)) or (annotation.file is not None and not is_only_listed)


def _group(
    annotation: Annotation, pattern: re.Pattern[str] | None, wrapper: tuple[str, ...], video: str
) -> tuple[str, str]:
    image = annotation.image
    if pattern and (found := pattern.search(image.path)):
        return (found[1] if pattern.groups else None) or found[0], "your pattern"
    if annotation.sequence:
        return annotation.sequence, "the format's sequence"
    is_wrapped = annotation.flight[: len(wrapper)] == wrapper
    if flight := annotation.flight[len(wrapper) * is_wrapped :]:
        return "/".join(flight), "the subfolder"
    stem = _EXPORT_MARK.sub("", image.stem)
    if frame := _VIDEO_FRAME.fullmatch(stem):
        return frame["video"] or frame["clip"] or video, "the video's name"
    return stem, _ALONE
