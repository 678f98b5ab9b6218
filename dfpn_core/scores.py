"""Scores, which always carry their protocol's name."""

from pydantic import BaseModel

from dfpn_core.recipe import ProtocolName

# Fractions; None where there was no object to find.
Metrics = dict[str, float | None]
Part = dict[str, int | float | None]


class Scores(BaseModel):
    """AP and recall under one protocol, in all and for parts of the images."""

    protocol: ProtocolName
    images: int
    metrics: Metrics
    classes: dict[str, Metrics]
    objects: dict[str, int]  # How many of each class there were to find.
    # AP, AP50 and AP75, with the counts of `images` and `objects`, for parts of the images.
    sources: dict[str, Part] = {}
    groups: dict[str, Part] = {}
    seen_images: int = 0  # Those left out, since the model was trained on them.


def percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def points(difference: float) -> str:
    return f"{100 * difference:+.1f}"
