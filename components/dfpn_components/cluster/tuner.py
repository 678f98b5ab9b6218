"""A search's trials under Ray Tune. They report their AP, and its scheduler stops the weak ones."""

import json
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from ray import tune
from ray.tune.schedulers import FIFOScheduler

from dfpn_components.cluster.capacity import Shape
from dfpn_components.cluster.machines import Machines
from dfpn_components.cluster.ray_internals import HEAD_RESOURCE
from dfpn_components.cluster.searchers import Config, param_space, point_of, searcher
from dfpn_components.cluster.stopping import Stop
from dfpn_components.cluster.work import RESTARTS, FinalFailure, Work, perform, run_work
from dfpn_core.errors import TRAIN_ANEW
from dfpn_core.location import Location
from dfpn_core.search.space import Point, Space
from dfpn_core.search.trial import Report, Trial, train_trial
from dfpn_core.storage import read_json
from dfpn_core.training.team import Team

METRIC = "AP"
_FEWEST_RIVALS = 2
# A trial of several workers only waits for them. Were it to take a core, they might find none.
_A_PLACE_TO_WAIT = {HEAD_RESOURCE: 0.001}


def work_of(trial: Trial, task: str, goes_on: Callable[[], bool]) -> Work:
    steps = partial(train_trial, trial, goes_on=goes_on)
    return Work(trial.job.folder, task, steps, Stop.of(trial.search_folder))


def run_trials(
    machines: Machines,
    space: Space,
    control: Trial,
    trial_at: Callable[[Point], Trial],
    shape: Shape,
) -> tune.ResultGrid:
    """Trials keep their state in storage, so Tune's own is made anew when a search resumes."""
    stop = Stop.of(control.search_folder)
    points, final = _Points(space, control.search_folder / "points.json"), FinalFailure.new(stop)

    def objective(config: Config) -> None:
        torch.set_num_threads(shape.cpus)
        try:
            with final.recorded():
                own, point = machines.on_worker(), point_of(space, config)
                if not final.has_happened:
                    number = points.stored().index(point) + 1
                    _TrialRun(trial_at(point), f"trial {number}", set()).finish(own, shape)
                    return
        except Exception:
            if not final.has_happened:
                raise
        tune.report({METRIC: 0.0, "state": "failed"})

    machines.connect()
    resources = shape.resources if shape.workers == 1 else _A_PLACE_TO_WAIT
    with tempfile.TemporaryDirectory() as scratch:
        results = tune.Tuner(
            tune.with_resources(objective, tune.PlacementGroupFactory([resources])),
            param_space=param_space(space),
            tune_config=tune.TuneConfig(
                metric=METRIC,
                mode="max",
                search_alg=searcher(space, points.stored(), shape.teams),
                scheduler=MedianAtEqualEpochs(control.reports()),
                num_samples=space.trials,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                "search",
                scratch,
                failure_config=tune.FailureConfig(RESTARTS),
                stop=_AfterAFailure(stop),
                callbacks=[points],
                verbose=0,
            ),
        ).fit()
    final.raise_if_any()
    if results.errors:
        raise results.errors[0]
    return results


class _TrialRun(NamedTuple):
    trial: Trial
    task: str
    told: set[int]  # The epochs that Tune has heard of.

    def finish(self, machines: Machines, shape: Shape) -> None:
        while self.report():
            if shape.workers == 1:
                perform(machines, work_of(self.trial, self.task, self.report), Team())
            else:  # Its workers cannot reach Tune, so they pause at each rung.
                run_work(machines, work_of(self.trial, self.task, lambda: False), shape)

    def report(self) -> bool:
        """Tell Tune what is new, and say if more is to come. If Tune stops it, this raises."""
        reports = self.trial.reports()
        for report in reports:
            if report.epoch not in self.told:
                self.told.add(report.epoch)
                tune.report(report.model_dump() | {"is_latest": report is reports[-1]})
        return not reports or reports[-1].state == "running"


class MedianAtEqualEpochs(FIFOScheduler):
    """Stops a trial that is below the median of the runs that were scored at the same epoch.

    Tune's own rules compare a trial's first report with others' earlier ones, and a trial that is
    forked late has no earlier ones.
    """

    def __init__(self, control: list[Report]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._scores: dict[int, dict[str, float]] = defaultdict(dict)
        for report in control:
            self._scores[report.epoch]["control"] = report.AP

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if result["state"] != "running":
            return self.CONTINUE
        scores = self._scores[result["epoch"]]
        rivals = [score for name, score in scores.items() if name != trial.trial_id]
        scores[trial.trial_id] = result[METRIC]
        is_behind = len(rivals) >= _FEWEST_RIVALS and result[METRIC] < statistics.median(rivals)
        # A resumed trial also repeats the reports that it has survived.
        return self.STOP if is_behind and result["is_latest"] else self.CONTINUE


class _Points(tune.Callback):
    """Each is written down before it is tried, so a resumed search repeats the same ones."""

    def __init__(self, space: Space, file: Location) -> None:
        self._space, self._file = space, file

    def stored(self) -> list[Point]:
        return read_json(self._file, list[Point], TRAIN_ANEW) if self._file.is_file() else []

    def on_trial_start(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        proposed = (point_of(self._space, one.config) for one in trials)
        known = self.stored()
        if new := [point for point in proposed if point not in known]:
            self._file.write(json.dumps(known + new))


class _AfterAFailure(tune.Stopper):
    """Ends the search, once the trials that are running have saved their work."""

    def __init__(self, stop: Stop) -> None:
        self._stop, self._has_failed = stop, False

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        self._has_failed |= result.get("state") == "failed"
        return False

    def stop_all(self) -> bool:
        return self._has_failed and not self._stop.has_listeners()
