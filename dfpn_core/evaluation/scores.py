"""Scores, which always carry their protocol's name."""

from pydantic import BaseModel

from dfpn_core.recipe import ProtocolName

# Fractions; None where there was no object to find.
Metrics = dict[str, float | None]


class Scores(BaseModel):
    protocol: ProtocolName
    images: int
    metrics: Metrics
    classes: dict[str, Metrics]
    objects: dict[str, int]  # How many of each class there were to find.


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def points(difference: float) -> str:
    return f"{100 * difference:+.1f}"
