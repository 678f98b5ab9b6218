"""A search's trials under Ray Tune."""

import io
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import torch
from ray import tune
from ray.tune.search import Searcher

from components.cluster.capacity import Shape
from components.cluster.lease import UnwatchedError
from components.cluster.session import enter_worker
from components.cluster.workers import Work, perform, run_work
from components.proposals import Proposals
from components.stopping import Stop
from dfpn_core.errors import ServiceError, UserError
from dfpn_core.search.space import Point
from dfpn_core.search.trial import Trial, train_trial
from dfpn_core.training.team import Team

_RESTARTS = 5
# A trial of several workers only waits for them. Were it to take a core, they might find none.
_A_PLACE_TO_WAIT = {"node:__internal_head__": 0.001}


def work_of(trial: Trial, task: str) -> Work:
    return Work(trial.job.folder, task, partial(train_trial, trial), Stop.of(trial.search_folder))


def run_trials(proposals: Proposals, trial_at: Callable[[Point], Trial], shape: Shape) -> None:
    """Each trial keeps its state in storage, so one that Tune starts again goes on from there."""
    searcher = _Searcher(proposals, trial_at)

    def objective(config: dict[str, Any]) -> None:
        torch.set_num_threads(shape.cpus)
        work = work_of(Trial.model_validate_json(config["trial"]), f"trial {config['number']}")
        try:
            enter_worker()
            if shape.workers == 1:
                perform(work, Team())
            else:
                run_work(work, shape)
        except ServiceError:
            raise
        except (UserError, UnwatchedError) as error:  # Another try would end the same way.
            tune.report({"last_word": error})

    resources = shape.resources if shape.workers == 1 else _A_PLACE_TO_WAIT
    # Tune prints a banner however quiet it is told to be.
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        results = tune.Tuner(
            tune.with_resources(objective, tune.PlacementGroupFactory([resources])),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                max_concurrent_trials=shape.teams,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                "search", scratch, failure_config=tune.FailureConfig(_RESTARTS), verbose=0
            ),
        ).fit()
    if errors := searcher.last_words + results.errors:
        raise errors[0]


class _Searcher(Searcher):
    def __init__(self, proposals: Proposals, trial_at: Callable[[Point], Trial]) -> None:
        super().__init__()
        self._proposals, self._trial_at = proposals, trial_at
        self._running: dict[str, tuple[int, Trial]] = {}
        self.last_words: list[Exception] = []

    def suggest(self, trial_id: str) -> Any:
        while not self.last_words and (proposal := self._proposals.ask()):
            number, point = proposal
            trial = self._trial_at(point)
            if end := trial.end():  # Before the search was interrupted.
                self._proposals.tell(number, end)
            else:
                self._running[trial_id] = number, trial
                return {"number": number, "trial": trial.model_dump_json()}
        return Searcher.FINISHED

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if "last_word" in result:
            self.last_words.append(result["last_word"])

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        number, trial = self._running.pop(trial_id)
        if end := trial.end():
            self._proposals.tell(number, end)

    def save(self, checkpoint_path: str) -> None:
        """The proposals are in storage already."""

    def __deepcopy__(self, memo: Any) -> "_Searcher":
        """Tune copies its settings, but there is one search."""
        return self
