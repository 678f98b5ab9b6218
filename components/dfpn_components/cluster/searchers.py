"""A search space in Ray Tune's terms, and the searcher that proposes its points."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from ray import tune
from ray.tune.search import BasicVariantGenerator
from ray.tune.search.optuna import OptunaSearch

from dfpn_core.recipe import Span
from dfpn_core.search.space import Point, Space

_TRIES_FOR_A_NEW_POINT = 20

# Tune's form of a point. A value from a list is its JSON, since Optuna takes only plain ones.
Config = dict[str, Any]


def config_of(space: Space, point: Point) -> Config:
    axes = space.axes.items()
    return {k: point[k] if isinstance(axis, Span) else json.dumps(point[k]) for k, axis in axes}


def point_of(space: Space, config: Config) -> Point:
    axes = space.axes.items()
    return {k: config[k] if isinstance(axis, Span) else json.loads(config[k]) for k, axis in axes}


def param_space(space: Space) -> dict[str, Any]:
    domains: dict[str, Any] = {}
    for name, axis in space.axes.items():
        if not isinstance(axis, Span):
            domains[name] = tune.choice(list(map(json.dumps, axis)))
        elif axis.is_whole:
            domains[name] = (tune.lograndint if axis.log else tune.randint)(
                int(axis.low), int(axis.high) + 1
            )
        else:
            domains[name] = (tune.loguniform if axis.log else tune.uniform)(axis.low, axis.high)
    return domains


def searcher(space: Space, earlier: list[Point], at_once: int) -> Any:
    """A search that was interrupted first repeats its `earlier` points."""
    if space.settings.method == "grid":
        configs = [config_of(space, point) for point in space.grid()]
        return BasicVariantGenerator(points_to_evaluate=configs, max_concurrent=at_once)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    configs = [config_of(space, point) for point in earlier]
    search = OptunaSearch(points_to_evaluate=configs, sampler=WithoutRepeats(space))
    return tune.search.ConcurrencyLimiter(search, at_once)


class WithoutRepeats(BaseSampler):
    """TPE likes to repeat a good point, and training is deterministic."""

    def __init__(self, space: Space) -> None:
        self._distributions = OptunaSearch.convert_search_space(param_space(space))
        seed, random_trials = space.control.seed, max(4, space.trials // 3)
        self._tpe = TPESampler(seed=seed, n_startup_trials=random_trials, constant_liar=True)
        self._random = RandomSampler(seed)

    def infer_relative_search_space(self, study: Any, trial: Any) -> dict[str, BaseDistribution]:
        return dict(self._distributions)

    def sample_relative(self, study: Any, trial: Any, search_space: Any) -> Config:
        def draws(sampler: BaseSampler) -> Iterator[Config]:
            while True:
                axes = search_space.items()
                yield {k: sampler.sample_independent(study, trial, k, axis) for k, axis in axes}

        taken = [other.params for other in study.get_trials(deepcopy=False)]
        liked = map(self._rounded, islice(draws(self._tpe), _TRIES_FOR_A_NEW_POINT))
        # A space has no more trials than points, so this ends.
        return next(one for one in chain(liked, draws(self._random)) if one not in taken)

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def _rounded(self, config: Config) -> Config:
        return config | {
            name: min(max(float(f"{config[name]:.3g}"), axis.low), axis.high)
            for name, axis in self._distributions.items()
            if isinstance(axis, FloatDistribution)
        }
