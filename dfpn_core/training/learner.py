"""A detector with all that training changes, and the one step that changes it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch
from numpy.random import SeedSequence
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from dfpn_core.data.batches import HostBatch, TrainingData
from dfpn_core.device import Compute
from dfpn_core.models.contract import Detector, Losses
from dfpn_core.recipe import Recipe
from dfpn_core.threads import map_ahead
from dfpn_core.torch_internals import each
from dfpn_core.training.average import WeightAverage
from dfpn_core.training.growth import scaled_optimiser
from dfpn_core.training.level_supervision import weighted_total
from dfpn_core.training.norms import fit_norms
from dfpn_core.training.optimiser import build_optimisers
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.team import Team

_CALIBRATION_STEPS = 12


class Pass(NamedTuple):
    """One forward pass. A worker without slots makes one that does not count, to stay in step."""

    batch: HostBatch
    counts: bool = True


class Learner:
    def __init__(self, detector: Detector, recipe: Recipe, compute: Compute, team: Team) -> None:
        self._recipe, self._compute, self._team = recipe, compute, team
        fit_norms(detector, recipe, team)
        self.detector = compute.place(detector).train()
        self._parallel = None
        if team.size > 1:
            self._parallel = DistributedDataParallel(
                detector,
                process_group=team.group,
                forward_sync_buffers=False,
                # This also stops DDP from regrouping its sums after a process's first step,
                # which would round a resumed run differently.
                find_unused_parameters=compute.device.type == "cpu",
            )
        self._optimisers = build_optimisers(detector, scaled_optimiser(recipe), compute)
        self._scaler = torch.GradScaler(compute.device.type, enabled=compute.dtype == torch.float16)
        self._average = WeightAverage(detector) if recipe.average_weights else None

    def compile(self, mode: str | None) -> None:
        """The losses stay eager: their shapes follow the boxes, and they are little of the work."""
        if mode:
            self.detector.compile_network(mode)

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
            self._optimisers = build_optimisers(
                self.detector, scaled_optimiser(self._recipe), self._compute
            )
        for optimiser in self._optimisers:
            optimiser.zero_grad()
        sums, counts = [], []
        for number, one in enumerate(passes, start=1):
            is_last = number == len(passes)
            with nullcontext() if is_last or not self._parallel else self._parallel.no_sync():
                losses, weights = self._accumulate(one, step, timeline)
            sums.append(torch.stack(list(losses.sums.values())).detach().sum(dim=1))
            counts.append(losses.counts)

        # Only now is the whole batch's normaliser known.
        normaliser = torch.stack(counts).sum().clamp(min=1) / self._team.size
        gradients = [p.grad for p in self.detector.parameters() if p.grad is not None]
        each("mul_", gradients, self._recipe.global_batch / normaliser)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = timeline.rate(step)
            self._scaler.step(optimiser)
        self._scaler.update()
        if self._average:
            self._average.update(step)

        means = torch.stack(sums).sum(dim=0) / normaliser
        return {
            "loss": means.sum(),
            **{f"loss/{name}": mean for name, mean in zip(losses.sums, means, strict=True)},
            **{f"level_weight/{level}": weight for level, weight in enumerate(weights, start=1)},
        }

    def _accumulate(self, one: Pass, step: int, timeline: Timeline) -> tuple[Losses, Tensor]:
        """Add one pass's gradient. Returns its losses, with all workers' counts, and weights."""
        batch = one.batch.to(self._compute.device)
        with self._compute.autocast():
            losses: Losses = (self._parallel or self.detector)(batch)
        sums = {name: value * one.counts for name, value in losses.sums.items()}
        counts = self._team.sum(losses.counts * one.counts)
        supervision = timeline.supervision(step)
        total, weights = weighted_total(torch.stack(list(sums.values())), counts, supervision)
        torch.autograd.backward(self._scaler.scale(total / self._recipe.global_batch))
        return Losses(sums, counts), weights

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
