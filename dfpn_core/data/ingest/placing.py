"""Giving every image a split."""

from collections import defaultdict
from collections.abc import Sequence

from pydantic import BaseModel

from dfpn_core.data.ingest.groups import Member
from dfpn_core.data.records import Split, in_sequence
from dfpn_core.hashing import hash_fraction

_VAL_SHARE = 0.2


class Pins(BaseModel):
    """Exceptions to the hash, made for a source too small for it and kept as that source grows."""

    groups: dict[str, Split] = {}
    val_images: list[str] = []
    wrapper: list[str] | None = None  # A lone flight's folder, whose images were split one by one.


def fill_splits(members: Sequence[Member], pins: Pins) -> bool:
    """Honour the given splits. The rest is `train`, less a hashed `val` if none was given.

    Returns whether a `val` was made. New exceptions are added to `pins`.
    """
    open_ = [member for member in members if member.split in (None, "train")]
    if any(member.split == "val" for member in members) or len(open_) < 2:
        for member in open_:
            member.split = "train"
        return False

    draws = {group: hash_fraction("split", group) for group in {m.group for m in open_}}
    _place(open_, draws, pins)
    useful: dict[str, list[Member]] = defaultdict(list)
    for member in [m for m in open_ if len(m.annotation.rows)] or open_:
        useful[member.group].append(member)
    sides = {member.split for group in useful.values() for member in group}
    if sides == {"train"} and len(useful) > 1:
        pins.groups[min(useful, key=draws.__getitem__)] = "val"
    elif sides == {"val"} and len(useful) > 1:
        pins.groups[max(useful, key=draws.__getitem__)] = "train"
    elif len(sides) == 1:
        # One sequence: its end is the least like the rest.
        ((group, frames),) = useful.items()
        paths = sorted((member.annotation.image.path for member in frames), key=in_sequence)
        pins.groups[group] = "train"
        pins.val_images += paths[1:][-max(1, round(_VAL_SHARE * len(paths))) :]
    _place(open_, draws, pins)
    return any(member.split == "val" for member in open_)


def _place(members: Sequence[Member], draws: dict[str, float], pins: Pins) -> None:
    val_images = set(pins.val_images)
    for member in members:
        hashed: Split = "val" if draws[member.group] < _VAL_SHARE else "train"
        is_pinned = member.annotation.image.path in val_images
        member.split = "val" if is_pinned else pins.groups.get(member.group, hashed)
