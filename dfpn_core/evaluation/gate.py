"""Whether a challenger replaces the champion."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from dfpn_core import DEFAULT_FLOOR, DEFAULT_MARGIN
from dfpn_core.data.records import Record
from dfpn_core.detections import Detections
from dfpn_core.evaluation.comparison import Comparison, compare
from dfpn_core.evaluation.protocols import common_classes, match_under, summarise
from dfpn_core.recipe import Fraction
from dfpn_core.scores import Scores, percent, points

# Were a model to win on each of four images, that could still be luck one time in sixteen.
_FEWEST_IMAGES = 5
_LARGE = 0.1  # In AP: a difference that nobody would want to overlook.
# A source with this many of the images, or this share, has to show that it has not fallen far.
_SIZEABLE_IMAGES, _SIZEABLE_SHARE = 20, 0.2
_CAUTION = 1.25  # Widens its interval, since overlooking a fall costs more than waiting.
_FEWEST_LEARNT_BOXES = 5

# A held challenger has won, but a person's choice keeps the alias.
VerdictName = Literal["promoted", "rejected", "undecided", "held", "champion"]


class GateSettings(BaseModel):
    floor: Fraction = DEFAULT_FLOOR
    margin: Fraction = DEFAULT_MARGIN


class Contestant(NamedTuple):
    version: int
    classes: tuple[str, ...]
    found: Sequence[Detections]


class Decision(Comparison):
    verdict: VerdictName
    reason: str
    # By version, on the same images. Their means are over the `counted` classes.
    held_out: dict[int, Scores] = Field(default_factory=dict)
    counted: list[str] = Field(default_factory=list)
    fallen_sources: list[str] = Field(default_factory=list)


def is_learnt(ap: float | None, boxes: int) -> bool:
    """Whether a model has shown that it knows a class, and not merely its name."""
    return boxes >= _FEWEST_LEARNT_BOXES and (ap or 0) >= DEFAULT_FLOOR


def judge_first(
    records: Sequence[Record], challenger: Contestant, settings: GateSettings
) -> Decision:
    """With no champion to beat, it has to show that it has learnt something."""
    name, classes = f"Version {challenger.version}", challenger.classes
    if not any(len(record.labels.boxes) for record in records):
        reason = f"No held-out image that is new to {name.lower()} has an object. It takes 1."
        return Decision(verdict="undecided", reason=reason)
    matches = match_under("aerial", records, challenger.found, classes)
    counted = common_classes(matches.boxes_by_class)
    scores = summarise("aerial", matches, classes, counted, records)
    passes = (ap := scores.metrics["AP"] or 0.0) >= settings.floor
    return Decision(
        verdict="promoted" if passes else "rejected",
        reason=(
            f"{name} has no champion to beat, and {'passes' if passes else 'is below'} the floor: "
            f"{percent(ap)} AP against {percent(settings.floor)} on {len(records)} held-out images."
        ),
        held_out={challenger.version: scores},
        counted=np.compress(counted, classes).tolist(),
    )


def judge(
    records: Sequence[Record],
    challenger: Contestant,
    champion: Contestant,
    settings: GateSettings,
    binding: Collection[str] | None = None,
) -> Decision:
    """`records` are images that neither has seen, labelled with the challenger's classes.

    The challenger must keep the `binding` classes, by default all of the champion's.
    """
    name, rival = f"Version {challenger.version}", f"the champion, version {champion.version}"
    classes, binding = challenger.classes, champion.classes if binding is None else binding
    if lost := [c for c in binding if c not in classes]:
        reason = f"{name} cannot detect {', '.join(lost)}, which {rival}, can."
        return Decision(verdict="rejected", reason=reason)
    shared = np.isin(classes, champion.classes)
    if len(records) >= _FEWEST_IMAGES:
        new, old = (
            match_under("aerial", records, c.found, classes) for c in (challenger, champion)
        )
    if len(records) < _FEWEST_IMAGES or not old.boxes_by_class[shared].any():
        reason = (
            f"{len(records)} held-out images are new to both {name.lower()} and {rival}. A verdict "
            f"takes at least {_FEWEST_IMAGES}, with objects that both know. Add labelled images to "
            "test or val."
        )
        return Decision(verdict="undecided", reason=reason)

    counted = common_classes(old.boxes_by_class * shared)
    ours, theirs = (summarise("aerial", m, classes, counted, records) for m in (new, old))
    comparison = compare(records, new, old, classes, shared)
    evidence = _Evidence(comparison, ours, theirs, Counter(r.source for r in records), settings)
    added = [c for c in comparison.class_gains if c not in champion.classes]
    verdict, why = evidence.weigh(binding, added)
    gain = comparison.gain
    assert gain
    return Decision(
        **dict(comparison),
        verdict=verdict,
        reason=(
            f"{name} {'beats' if verdict == 'promoted' else 'does not replace'} {rival}: {why}. It "
            f"has {percent(ours.metrics['AP'])} against {percent(theirs.metrics['AP'])} AP on the "
            f"same {len(records)} held-out images, a gain of {points(gain.low)} to "
            f"{points(gain.high)} ({comparison.confidence:.0%} interval)."
        ),
        held_out={challenger.version: ours, champion.version: theirs},
        counted=np.compress(counted, classes).tolist(),
        fallen_sources=evidence.fallen_sources(),
    )


class _Evidence(NamedTuple):
    comparison: Comparison
    ours: Scores
    theirs: Scores
    images: Counter[str]  # By source.
    settings: GateSettings

    def fallen_sources(self) -> list[str]:
        gains, margin = self.comparison.source_gains, self.settings.margin
        return [name for name in gains if len(self.images) > 1 and gains[name].high < -margin]

    def weigh(self, binding: Collection[str], added: list[str]) -> tuple[VerdictName, str]:
        gain, classes, margin = (
            self.comparison.gain,
            self.comparison.class_gains,
            self.settings.margin,
        )
        assert gain
        if fallen := self.fallen_sources():
            return "rejected", " and ".join(self._change(name, "fell") for name in fallen)
        if gain.high < 0 and not (added and gain.value > -margin):
            return "rejected", "it is worse"
        if fallen := [c for c in binding if c in classes and classes[c].high < -margin]:
            return "rejected", f"{', '.join(fallen)} fell by more than {percent(margin)} AP"
        verdict, why = self._merit(added)
        if verdict == "promoted" and (doubts := self._doubtful_sources()):
            falls = " and ".join(self._change(name, "went") for name in doubts)
            return "undecided", f"{falls}, on too few images to rule out a large fall"
        return verdict, why

    def _merit(self, added: list[str]) -> tuple[VerdictName, str]:
        """What speaks for a challenger that has lost nothing."""
        gain, classes, floor = (
            self.comparison.gain,
            self.comparison.class_gains,
            self.settings.floor,
        )
        margin = self.settings.margin
        assert gain
        if gain.low > 0:
            return "promoted", "its gain is more than luck"
        risen = [
            self._change(name, "rose")
            for name, own in self.comparison.source_gains.items()
            if own.low > margin and self.images[name] >= _FEWEST_IMAGES
        ]
        news = risen + [f"it adds {c}" for c in added if classes[c].low > floor]
        if news and gain.value > -margin:
            return "promoted", f"{' and '.join(news)}, and the rest hold"
        if news:
            return (
                "rejected",
                f"{' and '.join(news)}, but the rest fell by over {percent(margin)} AP",
            )
        if unproven := [c for c in added if classes[c].value >= floor]:
            return "undecided", f"the new {', '.join(unproven)} needs more held-out boxes"
        if gain.reach > _LARGE:
            needed = math.ceil(self.images.total() * (gain.reach / _LARGE) ** 2)
            return "undecided", (
                f"the images are too few to tell. A gain of {percent(_LARGE)} AP would show on "
                f"about {needed}"
            )
        if added:
            return (
                "rejected",
                f"the new {', '.join(added)} is below the floor of {percent(floor)} AP",
            )
        return "rejected", "the difference could be luck"

    def _doubtful_sources(self) -> list[str]:
        sizeable = min(_SIZEABLE_IMAGES, _SIZEABLE_SHARE * self.images.total())
        margin = self.settings.margin
        return [
            name
            for name, gain in self.comparison.source_gains.items()
            if self.images[name] >= sizeable
            and gain.value < -margin
            and gain.value - _CAUTION * gain.reach < -max(_LARGE, 2 * margin)
        ]

    def _change(self, source: str, verb: str) -> str:
        before, after = (percent(one.sources[source]["AP"]) for one in (self.theirs, self.ours))
        return f"{source} {verb} from {before} to {after} AP"
