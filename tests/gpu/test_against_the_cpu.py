"""A GPU against the CPU. Without one, these skip."""

import warnings
from functools import partial

import numpy as np
import pytest
import torch

import dfpn_core
from dfpn_core.data.batches import TrainingData
from dfpn_core.device import Compute
from dfpn_core.recipes import load_recipe
from dfpn_core.training.team import Team
from tests.teams import RECIPES, assert_same_gradients, gradients, on_team
from tests.tiny import CPU, TINY, TINY_DMFFPN, finish, learner_and_data, tiny_job, with_more_padding

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("how", ["never", "cuda_graphs", pytest.param("always", id="compiled")])
def test_steps_on_the_gpu_give_the_cpus_losses(dataset, tmp_path, monkeypatch, how):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    settings = *TINY, f"compile={how}", "optimiser={kind: sgd, rate: 1.0e-5, weight_decay: 0}"
    losses = []
    for compute in CPU, Compute.choose("fp32"):
        learner, data, timeline = learner_and_data(dataset, tmp_path, compute, *settings)
        if how == "always" and compute != CPU:
            learner.detector.compile_network()
        steps = enumerate(learner.feed(data, range(5)))
        losses.append([learner.step(n, timeline, one)["loss"].item() for n, one in steps])
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
def test_a_replayed_step_changes_what_a_plain_one_does(dataset, tmp_path, monkeypatch, precision):
    """With passes of two sizes, lists of three lengths, and changing rates and level weights."""
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    monkeypatch.setattr(TrainingData, "load", with_more_padding(TrainingData.load, 3))
    monkeypatch.setattr(torch, "GradScaler", partial(torch.GradScaler, init_scale=4))
    settings = *TINY, "batch=7", "micro_batch=4", "steps=9", "level_supervision.onset_epoch=20"
    (plain, data, timeline), (replayed, _, _) = (
        learner_and_data(dataset, tmp_path, Compute.choose(precision), *settings, f"compile={how}")
        for how in ("never", "cuda_graphs")
    )
    for step, passes in enumerate(plain.feed(data, range(9))):
        replayed.detector.load_state_dict(plain.detector.state_dict())  # Or errors would grow.
        changes = []
        for learner in plain, replayed:
            before = flat(learner.detector.state_dict().values())
            learner.step(step, timeline, passes)
            weights, gradients = learner.detector.state_dict(), learner.detector.parameters()
            changes.append((flat(weights.values()) - before, flat(p.grad for p in gradients)))
        for expected, found in zip(*changes, strict=True):
            assert (found - expected).norm() < 0.05 * expected.norm(), step
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        replayed.step(8, timeline, passes)
    assert not {"aten::conv2d", "aten::baddbmm"} & {event.name for event in profile.events()}


def flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors if tensor.is_floating_point()])


@pytest.mark.parametrize(
    ("recipe", "settings", "most"), [("dfpn-n", TINY, 0), ("dmffpn-r18", TINY_DMFFPN, 10)]
)
def test_a_step_seldom_waits_for_the_gpu(dataset, tmp_path, recipe, settings, most):
    learner, data, timeline = learner_and_data(
        dataset, tmp_path, Compute.choose("bf16"), *settings, recipe=recipe
    )
    (passes,) = learner.feed(data, [0])
    for step in range(2):  # To choose the kernels.
        learner.step(step, timeline, passes)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True, action="always") as said:
            loss = learner.step(2, timeline, passes)["loss"]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()
    waits = [f"{one.filename}:{one.lineno}" for one in said if "synchronizing" in str(one.message)]
    assert len(waits) <= most, waits


@pytest.mark.parametrize(("recipe", "settings"), [("dfpn-n", TINY), ("dmffpn-r18", TINY_DMFFPN)])
def test_a_model_from_the_gpu_finds_the_same_on_the_cpu(
    dataset, scenes, tmp_path, monkeypatch, recipe, settings
):
    model = finish(
        tiny_job(dataset, tmp_path, recipe=load_recipe(recipe, [*settings, "steps=200", "batch=8"]))
    )
    (on_gpu,) = dfpn_core.load(model.path).predict(scenes / "val/scene-val-0000.jpg")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    (on_cpu,) = dfpn_core.load(model.path).predict(
        scenes / "val/scene-val-0000.jpg", min_score=0.01
    )
    assert np.abs(on_gpu.boxes[:3, None] - on_cpu.boxes).max(axis=2).min(axis=1).max() < 2


@pytest.mark.parametrize("batch", [8, 16], ids=["shared norms", "own norms, replayed"])
def test_two_workers_give_one_workers_gradient(dataset, tmp_path, batch):
    """On two GPUs if there are two."""
    backend = "nccl" if torch.cuda.device_count() > 1 else "gloo"
    case = dataset.location, batch, 3, "cuda_graphs", "micro_batch=8", "optimiser.rate=1.0e-12"
    alone = gradients(Team(), tmp_path, *case)
    for together in on_team(2, tmp_path, gradients, *case, backend=backend):
        assert_same_gradients(together, {name: alone[name] for name in RECIPES}, within=0.02)
