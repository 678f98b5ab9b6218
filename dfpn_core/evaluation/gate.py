"""Whether a challenger replaces the champion."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from dfpn_core import DEFAULT_FLOOR, DEFAULT_MARGIN
from dfpn_core.data.records import Record
from dfpn_core.detections import Detections
from dfpn_core.evaluation.bootstrap import FEWEST_BOXES, FEWEST_UNITS, Bootstrap, Interval
from dfpn_core.evaluation.protocols import match_under, summarise
from dfpn_core.evaluation.scores import Scores, percent, points
from dfpn_core.recipe import Fraction

# Blocks of one sequence still err somewhat alike, so their spread comes out too small.
_CONFIDENCE_OF_GROUPS, _CONFIDENCE_OF_BLOCKS = 0.90, 0.99

# A held challenger has won, but a person's choice keeps the alias.
VerdictName = Literal["promoted", "rejected", "undecided", "held", "champion"]


class GateSettings(BaseModel):
    floor: Fraction = DEFAULT_FLOOR
    margin: Fraction = DEFAULT_MARGIN


class Contestant(NamedTuple):
    version: int
    classes: tuple[str, ...]
    found: Sequence[Detections]


class Decision(BaseModel):
    verdict: VerdictName
    reason: str
    held_out: dict[int, Scores] = {}  # By version, on the same images.
    gain: Interval | None = None  # In the mean of the classes that count.
    class_gains: dict[str, Interval] = {}
    resampled: str | None = None
    confidence: float | None = None  # Of the intervals.


def judge_first(
    records: Sequence[Record], challenger: Contestant, settings: GateSettings
) -> Decision:
    """With no champion to beat, it has to show that it has learnt something."""
    name = f"Version {challenger.version}"
    if not any(len(record.labels.boxes) for record in records):
        reason = f"No held-out image that is new to {name.lower()} has an object. It takes 1."
        return Decision(verdict="undecided", reason=reason)
    matches = match_under("aerial", records, challenger.found, challenger.classes)
    scores = summarise("aerial", matches, challenger.classes)
    common = [c for c, boxes in scores.objects.items() if boxes >= FEWEST_BOXES]
    ap = _mean_ap(scores, common) if common else scores.metrics["AP"] or 0.0
    passes = ap >= settings.floor
    return Decision(
        verdict="promoted" if passes else "rejected",
        reason=(
            f"{name} has no champion to beat, and {'passes' if passes else 'is below'} the floor: "
            f"{percent(ap)} AP against {percent(settings.floor)} on {len(records)} held-out images."
        ),
        held_out={challenger.version: scores},
    )


def judge(
    records: Sequence[Record], challenger: Contestant, champion: Contestant, settings: GateSettings
) -> Decision:
    """`records` are images that neither has seen, labelled with the challenger's classes."""
    name, rival = f"Version {challenger.version}", f"the champion, version {champion.version}"
    classes = challenger.classes
    decision = Decision(verdict="undecided", reason="")
    if records:
        new, old = (
            match_under("aerial", records, c.found, classes) for c in (challenger, champion)
        )
        decision.held_out = {
            challenger.version: summarise("aerial", new, classes),
            champion.version: summarise("aerial", old, classes),
        }
    if lost := [c for c in champion.classes if c not in classes]:
        decision.verdict = "rejected"
        decision.reason = f"{name} cannot detect {', '.join(lost)}, which {rival}, can."
        return decision

    boxes = decision.held_out[champion.version].objects if records else {}
    counted = [c for c in champion.classes if boxes.get(c, 0) >= FEWEST_BOXES]
    if len(records) < FEWEST_UNITS or not counted:
        most = max(boxes.get(c, 0) for c in champion.classes)
        needed = max(FEWEST_UNITS, math.ceil(len(records) * FEWEST_BOXES / most) if most else 0)
        decision.reason = (
            f"{len(records)} held-out images are new to both {name.lower()} and {rival}. A verdict "
            f"takes about {needed}, with {FEWEST_BOXES} boxes of a class that both know. Add "
            "labelled images to test or val."
        )
        return decision

    bootstrap = Bootstrap(records, old)
    gains = bootstrap.gains(new)
    decision.resampled = bootstrap.resamples
    decision.confidence = _CONFIDENCE_OF_BLOCKS if bootstrap.cuts_groups else _CONFIDENCE_OF_GROUPS
    tail = (1 - decision.confidence) / 2
    decision.gain = gains.mean(tail, np.isin(classes, counted))
    shared = (c for c in champion.classes if boxes[c])
    decision.class_gains = {c: gains.mean(tail, np.isin(classes, [c])) for c in shared}
    added = [c for c in classes if c not in champion.classes and boxes[c]]
    verdict, why = _weigh(decision, decision.held_out[challenger.version], counted, added, settings)
    new_ap, old_ap = (
        _mean_ap(decision.held_out[c.version], counted) for c in (challenger, champion)
    )
    decision.verdict = verdict
    decision.reason = (
        f"{name} {'beats' if verdict == 'promoted' else 'does not beat'} {rival}: {why}. "
        f"It has {percent(new_ap)} against {percent(old_ap)} AP on the same {len(records)} "
        f"held-out images, a gain of {points(decision.gain.low)} to "
        f"{points(decision.gain.high)} ({decision.confidence:.0%} interval)."
    )
    return decision


def _weigh(
    decision: Decision, scores: Scores, counted: list[str], added: list[str], settings: GateSettings
) -> tuple[VerdictName, str]:
    gain, margin = decision.gain, settings.margin
    assert gain
    if gain.high < 0 and not (added and gain.value > -margin):
        return "rejected", "it is worse"
    if fallen := [c for c in counted if decision.class_gains[c].high < -margin]:
        return "rejected", f"{', '.join(fallen)} fell by more than {percent(margin)} AP"
    if gain.low > 0:
        return "promoted", "its gain is more than luck"
    if not added:
        return "rejected", "the difference could be luck"
    if rare := [c for c in added if scores.objects[c] < FEWEST_BOXES]:
        return "undecided", f"the new {', '.join(rare)} needs {FEWEST_BOXES} held-out boxes"
    if weak := [c for c in added if _mean_ap(scores, [c]) < settings.floor]:
        return (
            "rejected",
            f"the new {', '.join(weak)} is below the floor of {percent(settings.floor)} AP",
        )
    if gain.value <= -margin:
        return (
            "rejected",
            f"it adds {', '.join(added)}, but the rest fell by over {percent(margin)} AP",
        )
    return "promoted", f"it adds {', '.join(added)}, and the rest hold"


def _mean_ap(scores: Scores, classes: Sequence[str]) -> float:
    return float(np.mean([scores.classes[name]["AP"] or 0.0 for name in classes]))
