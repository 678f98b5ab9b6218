"""A GPU against the CPU. Without one, these skip."""

import warnings

import numpy as np
import pytest
import torch

import dfpn_core
from dfpn_core.device import Compute
from dfpn_core.recipes import load_recipe
from dfpn_core.training.team import Team
from tests.teams import assert_same_gradients, gradients, on_team
from tests.tiny import CPU, TINY, TINY_DMFFPN, finish, learner_and_data, tiny_job

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    "mode", [None, "default", "reduce-overhead"], ids=["eager", "compiled", "compiled into graphs"]
)
def test_steps_on_the_gpu_give_the_cpus_losses(dataset, tmp_path, monkeypatch, mode):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    losses = []
    for compute, how in (CPU, None), (Compute.choose("fp32"), mode):
        learner, data, timeline = learner_and_data(
            dataset,
            tmp_path,
            compute,
            *TINY,
            "optimiser={kind: sgd, rate: 1.0e-5, weight_decay: 0}",
        )
        learner.compile(how)
        losses.append(
            [
                learner.step(n, timeline, one)["loss"].item()
                for n, one in enumerate(learner.feed(data, range(5)))
            ]
        )
    assert losses[1] == pytest.approx(losses[0], rel=0.02)


@pytest.mark.parametrize(
    ("recipe", "settings", "most"), [("dfpn-n", TINY, 0), ("dmffpn-r18", TINY_DMFFPN, 10)]
)
def test_a_step_seldom_waits_for_the_gpu(dataset, tmp_path, recipe, settings, most):
    learner, data, timeline = learner_and_data(
        dataset, tmp_path, Compute.choose("bf16"), *settings, recipe=recipe
    )
    first, second = learner.feed(data, range(2))
    learner.step(0, timeline, first)
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True, action="always") as said:
            loss = learner.step(1, timeline, second)["loss"]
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


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
@pytest.mark.skipif(torch.__version__ < "2.14", reason="several workers need our pinned torch")
def test_two_gpus_give_one_gpus_gradient(dataset, tmp_path):
    alone = gradients(Team(), tmp_path, dataset.location)
    for together in on_team(2, tmp_path, gradients, dataset.location, backend="nccl"):
        assert_same_gradients(together, alone, within=0.02)
