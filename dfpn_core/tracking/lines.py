"""Counting the objects that cross a line on the ground."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from dfpn_core.errors import UserError
from dfpn_core.geometry import centres_of, projected, sides_of
from dfpn_core.tracking.tracks import TrackedFrame

_CLEAR_SIZES = 0.5  # Nearer the line than this, a box may only be trembling.


class Crossings(BaseModel):
    """By class. Left and right are as the picture shows them from its first point to its second."""

    line: tuple[float, float, float, float]
    crossings: int
    to_left: dict[str, int]
    to_right: dict[str, int]


class Line:
    """It is given in the first frame's pixels, and moves with the ground."""

    def __init__(self, line: Sequence[float]) -> None:
        try:
            self._given = self.ends = np.array(line, float).reshape(2, 2)
        except (TypeError, ValueError):
            self._given = self.ends = np.zeros((2, 2))
        if not 2 <= np.linalg.norm(np.diff(self.ends, axis=0)) < np.inf:  # Fractions are shorter.
            raise UserError(
                f"A line is X1,Y1,X2,Y2, two different points in pixels, and not {line}."
            )
        self._last: dict[int, complex] = {}  # Where each object last was clear of it.
        self._counts = Counter[str](), Counter[str]()

    def see(self, frame: TrackedFrame) -> None:
        self.ends = projected(frame.motion, self.ends)
        start, end = self.ends @ (1, 1j)
        # From 0 to 1 along the line, and positive to its right.
        places = (centres_of(frame.found.boxes) @ (1, 1j) - start) / (end - start)
        sizes = np.sqrt(sides_of(frame.found.boxes).prod(axis=1))
        for row in np.flatnonzero(abs(places.imag * (end - start)) > _CLEAR_SIZES * sizes):
            now = complex(places[row])
            last, self._last[int(frame.ids[row])] = self._last.get(frame.ids[row], now), now
            if last.imag * now.imag < 0:
                along = last.real + (now.real - last.real) * last.imag / (last.imag - now.imag)
                if 0 <= along <= 1:
                    self._counts[now.imag > 0][frame.found.classes[frame.found.labels[row]]] += 1

    def crossings(self) -> Crossings:
        left, right = self._counts
        line = self._given.flatten().tolist()
        return Crossings(line=line, crossings=(left + right).total(), to_left=left, to_right=right)
