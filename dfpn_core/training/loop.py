"""The training loop. It knows nothing of who started it: it is given its team."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import safetensors.torch
import torch

from dfpn_core.data.batches import TrainingData
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.framing import Framing
from dfpn_core.data.splits import choosing_images
from dfpn_core.device import Compute, keep_freed_memory
from dfpn_core.files import atomically
from dfpn_core.models.build import build_detector
from dfpn_core.models.folder import ModelCard, ModelFolder, SeenImage
from dfpn_core.models.frozen_norm import freeze_batch_norm
from dfpn_core.models.starts.reading import read_start
from dfpn_core.models.starts.transfer import load_start
from dfpn_core.training.budget import steps_within
from dfpn_core.training.checkpoint import load_checkpoint, save_checkpoint
from dfpn_core.training.history import History
from dfpn_core.training.job import TrainingJob
from dfpn_core.training.learner import Learner
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.team import Team
from dfpn_core.training.validation import Validator

_CURVE_POINTS, _LONGEST_LOG_GAP = 200, 50


class Progress(NamedTuple):
    step: int
    steps: int
    loss: float | None
    val_ap: float | None
    images_per_second: float
    seconds_left: float
    framing: Framing


def train(job: TrainingJob, team: Team) -> Iterator[Progress]:
    """Train, from the job's checkpoint if it has one, and write its model folder."""
    started = time.monotonic()
    keep_freed_memory()
    recipe, compute = job.recipe, Compute.choose(job.recipe.precision)
    data = TrainingData(Dataset.open(job.dataset), recipe, job.cache_folder, job.cache_limit_bytes)
    validator = Validator(data, recipe, team)
    timeline = Timeline(recipe, _step_count(job, data, validator, compute, team, started))
    validation_steps = timeline.validation_steps(validator.least_gap_steps)
    log_gap = min(max(1, timeline.steps // _CURVE_POINTS), _LONGEST_LOG_GAP)

    learner, history = _new_learner(job, data, compute, team), History()
    if job.checkpoint_file.exists():
        state = load_checkpoint(job.checkpoint_file)
        learner.load_state_dict(state["learner"])
        history = History(**state["history"])

    steps = range(history.step, timeline.steps)
    began = saved = time.monotonic()
    for step, passes in zip(steps, learner.feed(data, steps), strict=True):
        history.unlogged.append(learner.step(step, timeline, passes))
        history.step = step + 1
        validating = history.step in validation_steps
        if validating or history.step % log_gap == 0:
            history.log_steps(timeline.rate(step), team, compute.device)
        if validating:
            keep_last = recipe.validation.keep == "last"
            history.log_validation(validator(learner.result), learner.result, keep_last)
        if team.leads and time.monotonic() - saved >= job.checkpoint_every_s:
            state = {"learner": learner.state_dict(), "history": vars(history)}
            save_checkpoint(job.checkpoint_file, state)
            saved = time.monotonic()

        step_s = (time.monotonic() - began) / (history.step - steps.start)
        yield Progress(
            history.step,
            timeline.steps,
            history.latest("loss"),
            history.latest("val/AP"),
            images_per_second=recipe.batch / step_s,
            seconds_left=(timeline.steps - history.step) * step_s,
            framing=data.views.framing,
        )

    if team.leads:
        _write_model(job, data, timeline, history)
        job.checkpoint_file.unlink(missing_ok=True)


def _new_learner(job: TrainingJob, data: TrainingData, compute: Compute, team: Team) -> Learner:
    torch.manual_seed(job.recipe.seed)
    detector = build_detector(job.recipe.model, len(data.dataset.classes))
    if job.start:
        load_start(detector, data.dataset.classes, read_start(job.start))
        # Statistics that nothing has learnt are not worth keeping.
        if job.recipe.freeze_backbone_norm:
            freeze_batch_norm(detector.backbone)
    return Learner(detector, job.recipe, compute, team)


def _step_count(
    job: TrainingJob,
    data: TrainingData,
    validator: Validator,
    compute: Compute,
    team: Team,
    started: float,
) -> int:
    if job.minutes is None:
        return job.recipe.steps or job.recipe.epochs * data.order.steps_a_pass
    if job.steps_file.exists():
        return int(job.steps_file.read_text())
    learner = _new_learner(job, data, compute, team)
    deadline = started + 60 * job.minutes
    steps = steps_within(deadline, learner, data, validator, job.recipe, compute, team)
    if team.leads:
        with atomically(job.steps_file) as draft:
            draft.write_text(str(steps))
    return steps


def _write_model(
    job: TrainingJob, data: TrainingData, timeline: Timeline, history: History
) -> None:
    dataset = data.dataset
    card = ModelCard(
        classes=dataset.classes,
        framing=data.views.framing,
        recipe=job.recipe.model_copy(update={"steps": timeline.steps}),
        data_version=dataset.version,
        run_key=job.key,
        step=history.best_step,
        protocol=job.recipe.validation.protocol,
        metrics=history.best_metrics,
    )
    used = dataset.split("train") + choosing_images(dataset)
    seen = [SeenImage(record.image.sha256, record.stem) for record in used]
    if job.start and job.start.is_dir():
        seen = list(dict.fromkeys(seen + ModelFolder(job.start).seen()))
    weights = safetensors.torch.save(history.best_weights)
    ModelFolder.write(job.model_folder, card, weights, seen, history.curves)
