"""A detector with all that training changes, and the one step that changes it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import torch
from numpy.random import SeedSequence
from torch import Tensor

from dfpn_core.data.batches import HostBatch, TrainingData
from dfpn_core.device import Compute
from dfpn_core.models.contract import Detector, Losses
from dfpn_core.recipe import LevelSupervision, Recipe
from dfpn_core.threads import map_ahead
from dfpn_core.training.average import WeightAverage
from dfpn_core.training.cuda_graphs import Forward, RecordedPasses, RecordedTasks
from dfpn_core.training.growth import scaled_optimiser
from dfpn_core.training.level_supervision import weighted_total
from dfpn_core.training.norms import fit_norms, has_team_norms
from dfpn_core.training.optimiser import build_optimisers
from dfpn_core.training.replicas import Replicas, replica_count
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.team import Team

_CALIBRATION_STEPS = 12


class Pass(NamedTuple):
    """One forward pass. A worker without slots makes one that does not count, to stay in step."""

    batch: HostBatch
    counts: bool = True


class _Outcome(NamedTuple):
    """Of one pass."""

    names: list[str]  # Of the losses.
    sums: Tensor  # (losses,), this worker's
    counts: Tensor  # (levels,), all workers'
    weights: Tensor  # (levels,)


class Learner:
    def __init__(self, detector: Detector, recipe: Recipe, compute: Compute, team: Team) -> None:
        if (replicas := replica_count(recipe, compute, team)) > 1:
            recipe = recipe.model_copy(update={"micro_batch": math.ceil(recipe.batch / replicas)})
        self._recipe, self._compute, self._team = recipe, compute, team
        fit_norms(detector, recipe, team)
        self.detector = compute.place(detector).train()
        self._replicas = Replicas(detector, replicas)
        self._records = compute.device.type == "cuda" and recipe.compile == "cuda_graphs"
        self._forwards: list[Forward] = [
            partial(_losses, one, compute) for one in self._replicas.detectors
        ]
        if self._records and not has_team_norms(detector):
            learnt = [parameter for parameter in detector.parameters() if parameter.requires_grad]
            self._forwards = [RecordedPasses(self._forwards[0], learnt)]
        self._optimisers = self._new_optimisers()
        self._scaler = torch.GradScaler(compute.device.type, enabled=compute.dtype == torch.float16)
        self._average = WeightAverage(detector) if recipe.average_weights else None

    def result(self, data: TrainingData, steps_done: int) -> Detector:
        """The detector to validate and save. Getting it changes nothing in the run."""
        if not self._average:
            return self.detector
        # The latest steps' images are the ones still at hand.
        steps = range(max(0, steps_done - _CALIBRATION_STEPS), steps_done)
        batches = (
            one.batch.to(self._compute.device)
            for passes in self.feed(data, steps)
            for one in passes
        )
        with self._compute.autocast():
            return self._average.calibrated(batches)

    def feed(
        self, data: TrainingData, steps: Iterable[int], as_if_whole: bool = False
    ) -> Iterator[list[Pass]]:
        """This worker's passes of each step, loaded ahead on other threads."""
        share = self._team.share(self._recipe, as_if_whole)
        on_gpu = self._compute.device.type == "cuda"

        def load(step: int) -> list[Pass]:
            if on_gpu:  # A new thread would pin its memory through the first GPU.
                torch.cuda.set_device(self._compute.device)
            return [Pass(data.load(step, slots or [0], on_gpu), bool(slots)) for slots in share]

        # On a CPU, more threads would only take cores from the network.
        return map_ahead(load, steps, threads=None if on_gpu else 1)

    def step(self, step: int, timeline: Timeline, passes: Sequence[Pass]) -> dict[str, Tensor]:
        """Learn from one global batch. Returns, on the device, figures to average over workers."""
        (seed,) = SeedSequence([self._recipe.seed, step]).generate_state(1)
        torch.manual_seed(int(seed))
        if timeline.restarts_optimiser(step):
            self._optimisers = self._new_optimisers()
        count, supervision = len(self._forwards), timeline.supervision(step)
        shares = [
            partial(self._accumulate, forward, passes[first::count], supervision)
            for first, forward in enumerate(self._forwards)
        ]
        with self._replicas.step():
            outcomes = list(chain(*self._replicas.run(shares)))
            # Only now is the whole batch's normaliser known.
            normaliser = torch.stack([one.counts for one in outcomes]).sum().clamp(min=1)
            gradient = self._team.sum_in_place(self._replicas.summed_gradient())
            gradient.mul_(self._recipe.global_batch / normaliser)
            self._update(step, timeline.rate(step))

        means = torch.stack([one.sums for one in outcomes]).sum(0) * (self._team.size / normaliser)
        names, _, _, weights = outcomes[-1]
        return {
            "loss": means.sum(),
            **{f"loss/{name}": mean for name, mean in zip(names, means, strict=True)},
            **{f"level_weight/{level}": weight for level, weight in enumerate(weights, start=1)},
        }

    def _accumulate(
        self, forward: Forward, passes: Sequence[Pass], supervision: LevelSupervision | None
    ) -> list[_Outcome]:
        """Add these passes' gradients."""
        outcomes = []
        for one in passes:
            losses = forward(one.batch)
            sums = torch.stack(list(losses.sums.values())) * one.counts
            counts = self._team.sum(losses.counts * one.counts)
            total, weights = weighted_total(sums, counts, supervision)
            torch.autograd.backward(self._scaler.scale(total / self._recipe.global_batch))
            outcomes.append(_Outcome(list(losses.sums), sums.detach().sum(dim=1), counts, weights))
        return outcomes

    def _update(self, step: int, rate: float) -> None:
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            self._scaler.step(optimiser)
        self._scaler.update()
        if self._average:
            self._average.update(step)

    def _new_optimisers(self) -> list[torch.optim.Optimizer]:
        settings = scaled_optimiser(self._recipe)
        run = RecordedTasks() if self._records else self._replicas.run
        return build_optimisers(self.detector, settings, self._compute, run)

    def state_dict(self) -> dict[str, Any]:
        return {
            "detector": self.detector.state_dict(),
            "average": self._average.detector.state_dict() if self._average else None,
            "moments": [
                list(optimiser.state_dict()["state"].items()) for optimiser in self._optimisers
            ],
            "scaler": self._scaler.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.detector.load_state_dict(state["detector"])
        if self._average:
            self._average.detector.load_state_dict(state["average"])
        for optimiser, moments in zip(self._optimisers, state["moments"], strict=True):
            optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(moments)})
            # Fused kernels walk memory in order, so moments need their parameter's layout again.
            for parameter, values in optimiser.state.items():
                for name, value in values.items():
                    if value.shape == parameter.shape:
                        values[name] = torch.empty_like(parameter).copy_(value)
        if state["scaler"]:
            self._scaler.load_state_dict(state["scaler"])


def _losses(detector: Detector, compute: Compute, host_batch: HostBatch) -> Losses:
    batch = host_batch.to(compute.device)
    with compute.autocast():
        losses: Losses = detector(batch)
    return losses
