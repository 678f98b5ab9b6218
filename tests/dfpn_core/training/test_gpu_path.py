"""What can be shown of the GPU path without a GPU, and `pytest -m gpu` for when there is one."""

import numpy as np
import pytest
import torch

import dfpn_core
from dfpn_core.data.batches import TrainingData
from dfpn_core.device import Compute
from dfpn_core.errors import UserError
from dfpn_core.inference.torch_network import TorchNetwork
from dfpn_core.location import CacheSpace
from dfpn_core.models.dfpn.detector import DFPN
from dfpn_core.recipe import DetectionSettings
from dfpn_core.recipes import load_recipe
from dfpn_core.training.compiling import forget_other_networks
from dfpn_core.training.learner import Learner
from dfpn_core.training.memory import largest_pass
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.setup import Setup
from dfpn_core.training.starting import starting_detector
from dfpn_core.training.team import Team
from tests.host_waits import host_waits
from tests.support import TINY, TINY_DMFFPN, finish, tiny_job

CPU = Compute(torch.device("cpu"), torch.float32)
gpu = pytest.mark.gpu
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def learner_and_data(dataset, folder, compute, *overrides, recipe="dfpn-n"):
    settings = load_recipe(recipe, overrides)
    learner = Learner(starting_detector(settings, dataset.classes, None), settings, compute, Team())
    return (
        learner,
        TrainingData(dataset, settings, CacheSpace(folder, 0)),
        Timeline(settings, settings.steps),
    )


@pytest.fixture
def graphs(monkeypatch):
    """Those that torch.compile traces. They run as they are."""
    graphs, compile_ = [], torch.compile

    def keep(graph, inputs):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(
        torch, "compile", lambda region, mode=None, **how: compile_(region, backend=keep, **how)
    )
    forget_other_networks.cache_clear()
    return graphs


@pytest.mark.slow
def test_the_network_is_traced_once_whatever_the_boxes_and_the_levels_weights(
    dataset, tmp_path, graphs, monkeypatch
):
    """Over a budget's warm-up, the run, its validations, and more trials than torch keeps."""
    load = TrainingData.load

    def with_more_padding(self, step, *arguments):
        host = load(self, step, *arguments)
        rows = dict.fromkeys(("boxes", "labels", "box_images"), 64 << step % 6)
        rows |= dict.fromkeys(("ignored", "ignored_images"), 64 << step % 2)
        longer = {
            k: getattr(host.tensors, k)[torch.arange(n).clamp(max=63)] for k, n in rows.items()
        }
        return host._replace(tensors=host.tensors._replace(**longer))

    monkeypatch.setattr(TrainingData, "load", with_more_padding)
    finish(tiny_job(dataset, tmp_path / "run", "compile=always", minutes=0.01))
    for top in range(2, 12):
        own = "compile=always", f"level_supervision={{onset_epoch: 0, top: {top}}}"
        setup = Setup(tiny_job(dataset, tmp_path, *own), Team(), CacheSpace(tmp_path, 0), 1)
        learner = setup.new_learner()
        (passes,) = learner.feed(setup.data, [top])
        assert learner.step(0, Timeline(setup.recipe, 6), passes)["level_weight/3"] == top
    (graph,) = graphs
    assert "conv2d" in graph.code


@pytest.mark.parametrize("batch", [2, 5])
@pytest.mark.parametrize(
    ("recipe", "in_a_step", "in_prediction"), [("dfpn-n", 0, 1), ("dmffpn-r18", 6, 6)]
)
def test_the_host_waits_a_few_times_whatever_the_batch(
    dataset, tmp_path, batch, recipe, in_a_step, in_prediction
):
    settings = *(TINY if recipe == "dfpn-n" else TINY_DMFFPN), f"batch={batch}"
    learner, data, timeline = learner_and_data(dataset, tmp_path, CPU, *settings, recipe=recipe)
    (passes,) = learner.feed(data, [0])
    with host_waits() as waits:
        learner.step(0, timeline, passes)
    assert waits.total() == in_a_step, waits
    network = TorchNetwork(learner.detector, dataset.classes, "fp32")
    with host_waits() as waits:
        network(passes[0].batch.tensors.images.numpy(), DetectionSettings())
    assert waits.total() == in_prediction, waits


@pytest.mark.parametrize(("room", "fitted"), [(24, 24), (7, 6), (1, 1), (0, None)])
def test_a_pass_is_halved_until_it_fits(dataset, tmp_path, monkeypatch, room, fitted):
    forward = DFPN.forward

    def in_little_memory(self, batch):
        if len(batch.images) > room:
            raise torch.OutOfMemoryError
        return forward(self, batch)

    monkeypatch.setattr(DFPN, "forward", in_little_memory)
    recipe = load_recipe("dfpn-n", [*TINY, "batch=24"])
    data = TrainingData(dataset, recipe, CacheSpace(tmp_path, 0))
    if fitted:
        assert largest_pass(24, recipe, data, CPU) == fitted
    else:
        with pytest.raises(UserError, match="One image does not fit"):
            largest_pass(24, recipe, data, CPU)


@gpu
@needs_gpu
@pytest.mark.parametrize("mode", [None, "default", "reduce-overhead"])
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


@gpu
@needs_gpu
def test_dfpns_step_never_waits_for_the_gpu(dataset, tmp_path):
    learner, data, timeline = learner_and_data(dataset, tmp_path, Compute.choose("bf16"), *TINY)
    first, second = learner.feed(data, range(2))
    learner.step(0, timeline, first)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = learner.step(1, timeline, second)["loss"]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@gpu
@needs_gpu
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
