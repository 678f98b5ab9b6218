"""Which point of a search space to try next: the grid's next, or Optuna's choice."""

import json
from typing import Any

import optuna
from optuna.trial import TrialState

from dfpn_core.errors import TRAIN_ANEW
from dfpn_core.location import Location
from dfpn_core.recipe import Span
from dfpn_core.search.space import WEIGHTS, Point, Space
from dfpn_core.search.trial import TrialEnd
from dfpn_core.storage import read_json

_TRIES_FOR_A_NEW_POINT = 20


class Proposals:
    """Each is written down before it is tried, so a resumed search repeats the same ones."""

    def __init__(self, space: Space, folder: Location) -> None:
        self._space, self._file = space, folder / "points.json"
        self._earlier: list[Point] = (
            read_json(self._file, list[Point], TRAIN_ANEW) if self._file.is_file() else []
        )
        self.points: list[Point] = []
        self._asked: dict[int, optuna.Trial] = {}
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        sampler = optuna.samplers.TPESampler(
            seed=space.control.seed, n_startup_trials=max(4, space.trials // 3), constant_liar=True
        )
        self._study = optuna.create_study(direction="maximize", sampler=sampler)

    def ask(self) -> tuple[int, Point] | None:
        """A trial's number, from 1, and its point; None once all have been proposed."""
        number = len(self.points) + 1
        if number > self._space.trials:
            return None
        point = self._untried() if self._space.settings.method == "grid" else self._sample(number)
        if point is None:
            return None
        self.points.append(point)
        if number > len(self._earlier):
            self._file.write(json.dumps(self.points))
        return number, point

    def tell(self, number: int, end: TrialEnd) -> None:
        if asked := self._asked.get(number):
            if end.state == "finished":
                self._study.tell(asked, end.choice)
            else:
                self._study.tell(asked, state=TrialState.PRUNED)

    def _untried(self) -> Point | None:
        return next((p for p in map(_as_json, self._space.grid()) if p not in self.points), None)

    def _sample(self, number: int) -> Point | None:
        # Optuna likes to repeat a good point, and training is deterministic.
        for attempt in range(_TRIES_FOR_A_NEW_POINT + 1):
            if number <= len(self._earlier):
                self._enqueue(self._earlier[number - 1])
            elif attempt == _TRIES_FOR_A_NEW_POINT:
                if (untried := self._untried()) is None:
                    break
                self._enqueue(untried)
            asked = self._study.ask()
            point: Point = _as_json(
                {name: _suggest(asked, name, axis) for name, axis in self._space.axes.items()}
            )
            if point not in self.points:
                self._asked[number] = asked
                return point
            self._study.tell(asked, state=TrialState.FAIL)
        return None

    def _enqueue(self, point: Point) -> None:
        axes = self._space.axes.items()
        self._study.enqueue_trial(
            {
                name: point[name] if isinstance(axis, Span) else _as_json(axis).index(point[name])
                for name, axis in axes
            }
        )


def _suggest(trial: optuna.Trial, name: str, axis: tuple[Any, ...] | Span) -> Any:
    if not isinstance(axis, Span):
        return axis[trial.suggest_categorical(name, range(len(axis)))]
    if isinstance(axis.low, int) and isinstance(axis.high, int) and name != WEIGHTS:
        return trial.suggest_int(name, axis.low, axis.high, log=axis.log)
    return float(f"{trial.suggest_float(name, axis.low, axis.high, log=axis.log):.3g}")


def _as_json(value: Any) -> Any:
    return json.loads(json.dumps(value))
