"""A recipe's search space: its axes, and the recipe that each point in it stands for."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean
from typing import Any

from dfpn_core.errors import UserError
from dfpn_core.recipe import Recipe, SearchSettings, Span
from dfpn_core.recipes import changed

ONSET, WEIGHTS = "onset_epoch", "weights"
_PAPER_GRID = {"onset_shares": (0.6, 0.7, 0.8, 0.9), "weights": (1.5, 2.0, 3.0)}
_RUNGS = 10
_MOST_GRID_POINTS = 1000

Axis = tuple[Any, ...] | Span
Point = dict[str, Any]  # An axis's name -> a value on it.


def with_search(recipe: Recipe) -> Recipe:
    """If `recipe` names nothing to try: level supervision, or the rate where there is none."""
    search = recipe.search or SearchSettings()
    if not (search.onset_shares or search.weights or search.settings):
        rates = tuple(float(f"{recipe.optimiser.rate * factor:.3g}") for factor in (1 / 3, 3))
        axes = _PAPER_GRID if recipe.model.levels > 1 else {"settings": {"optimiser.rate": rates}}
        search = search.model_copy(update=axes)
    return recipe.model_copy(update={"search": search})


@dataclass(frozen=True)
class Space:
    settings: SearchSettings
    control: Recipe  # What a trial has to beat. It is also the trunk.
    axes: dict[str, Axis]

    @classmethod
    def of(cls, recipe: Recipe) -> "Space":
        """Refuses a space in which some value gives no valid recipe."""
        search = with_search(recipe).search
        assert search
        control = recipe.model_copy(update={"search": None})
        axes: dict[str, Axis] = dict(search.settings)
        if search.onset_shares or search.weights:
            axes[ONSET] = _onsets(recipe, search)
            own = recipe.level_supervision
            axes[WEIGHTS] = search.weights or (own.weights or own.top,)
            if isinstance(span := search.weights, Span):  # Weights need not be whole.
                axes[WEIGHTS] = Span(low=float(span.low), high=float(span.high), log=span.log)
            control = trunk_of(control)
        space = cls(search, control, {name: _distinct(axis) for name, axis in axes.items()})
        space._check()
        return space

    @property
    def onsets(self) -> tuple[int, ...]:
        onsets = self.axes.get(ONSET, ())
        return () if isinstance(onsets, Span) else onsets

    @cached_property
    def trials(self) -> int:
        """How many there will be, besides the control."""
        points = math.prod(map(_size, self.axes.values()))
        return int(points if self.settings.method == "grid" else min(points, self.settings.trials))

    @property
    def cost(self) -> float:
        """About how many whole runs the search trains, with the control."""
        is_forked = self.onsets and not self.settings.settings
        shared = fmean(self.onsets) / self.control.epochs if is_forked else 0
        return 1 + self.trials * (1 - shared)

    @property
    def rung_epochs(self) -> tuple[int, ...]:
        """Where trials are compared with each other, and the weaker ones stopped."""
        stopping = self.settings.early_stopping
        if not (self.settings.method == "optuna" if stopping is None else stopping):
            return ()
        epochs = self.control.epochs
        # The first epochs say little about the last.
        tenths = {round(epochs * rung / _RUNGS) for rung in range(3, _RUNGS)}
        return tuple(sorted(e for e in tenths if min(self.onsets, default=0) < e < epochs))

    def grid(self) -> Iterator[Point]:
        for values in product(*map(_values, self.axes.values())):
            yield dict(zip(self.axes, values, strict=True))

    def recipe_at(self, point: Point) -> Recipe:
        changes = {key: value for key, value in point.items() if key not in (ONSET, WEIGHTS)}
        if ONSET in point:
            kind = "weights" if isinstance(point[WEIGHTS], tuple | list) else "top"
            changes["level_supervision"] = {"onset_epoch": point[ONSET], kind: point[WEIGHTS]}
        return changed(self.control, changes)

    def _check(self) -> None:
        if self.settings.method == "grid" and self.trials > _MOST_GRID_POINTS:
            raise UserError(
                f"The search's grid has {self.trials} points, and the limit is "
                f"{_MOST_GRID_POINTS}. Sample it with --set search.method=optuna."
            )
        for key in self.settings.settings:
            if key.partition(".")[0] in ("start", "search", "name", ONSET, WEIGHTS):
                raise UserError(f"{key} cannot be searched. Give one --recipe for each value.")
        first = next(self.grid())
        for name, axis in self.axes.items():
            for value in _values(axis):
                self.recipe_at(first | {name: value})


def trunk_of(recipe: Recipe) -> Recipe:
    """Recipes with one trunk train alike until the earlier of their onsets."""
    return changed(recipe, {"level_supervision": {}})


def _distinct(axis: Axis) -> Axis:
    return axis if isinstance(axis, Span) else tuple({json.dumps(v): v for v in axis}.values())


def _size(axis: Axis) -> float:
    if not isinstance(axis, Span):
        return len(axis)
    return axis.high - axis.low + 1 if axis.is_whole else math.inf


def _values(axis: Axis) -> tuple[Any, ...]:
    return (axis.low, axis.high) if isinstance(axis, Span) else axis


def _onsets(recipe: Recipe, search: SearchSettings) -> tuple[int, ...]:
    epochs = {min(round(share * recipe.epochs), recipe.epochs - 1) for share in search.onset_shares}
    if not epochs and recipe.level_supervision.onset_epoch is not None:
        epochs = {recipe.level_supervision.onset_epoch}
    if not epochs:
        raise UserError("search.weights needs an onset. Add --set 'search.onset_shares=[0.8]'.")
    # The short tails go first, so that the long ones have others to be stopped against.
    return tuple(sorted(epochs, reverse=True))
