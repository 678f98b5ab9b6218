"""Whether a challenger replaces the champion."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from dfpn_core.evaluation.scores import Scores, percent


class Decision(NamedTuple):
    promote: bool
    reason: str


def decide(
    challenger: int,
    champion: int | None,
    classes: Mapping[int, Sequence[str]],
    scores: Mapping[int, Scores],
) -> Decision:
    """Models go by version. `scores` are on the same unseen images; empty if there are none."""
    if champion is None:
        return Decision(True, f"There was no champion, so version {challenger} is the first.")
    if lost := [name for name in classes[champion] if name not in classes[challenger]]:
        return Decision(
            False,
            f"Version {challenger} cannot detect {', '.join(lost)}, "
            f"which the champion, version {champion}, can.",
        )

    def class_aps(version: int) -> list[float]:
        aps = (scores[version].classes[name]["AP"] for name in classes[champion])
        return [ap for ap in aps if ap is not None]

    if not scores or not class_aps(challenger):
        return Decision(
            False,
            f"No held-out image that is new to both version {challenger} and the champion, "
            f"version {champion}, shows their classes. Add labelled images to val or test.",
        )
    new, old = fmean(class_aps(challenger)), fmean(class_aps(champion))
    return Decision(
        new > old,
        f"Version {challenger} {'beats' if new > old else 'does not beat'} the champion, version "
        f"{champion}: {percent(new)} against {percent(old)} AP ({scores[challenger].protocol}) "
        f"on the same {scores[challenger].images} held-out images.",
    )
