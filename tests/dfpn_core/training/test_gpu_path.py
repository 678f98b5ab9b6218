"""What can be shown of the GPU path without a GPU, and `pytest -m gpu` for when there is one."""

import zipfile

import numpy as np
import pytest
import torch

import dfpn_core
from dfpn_core.data.batches import TrainingData
from dfpn_core.device import Compute
from dfpn_core.errors import UserError
from dfpn_core.location import CacheSpace
from dfpn_core.models.dfpn.detector import DFPN
from dfpn_core.recipes import load_recipe
from dfpn_core.training.learner import Learner
from dfpn_core.training.memory import largest_pass
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.starting import starting_detector
from dfpn_core.training.team import Team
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


@pytest.mark.slow
def test_both_regions_trace_whole_and_a_bounded_number_of_times_over_visdrones_counts(
    dataset, real_data, tmp_path, monkeypatch
):
    with zipfile.ZipFile(real_data / "visdrone-labels.zip") as archive:
        texts = [archive.read(name) for name in archive.namelist() if name.endswith(".txt")]
    counts = np.array([(text.count(b"\n"), text.count(b",0,0,0,0")) for text in texts])
    sums = np.random.default_rng(0).choice(counts, (5000, 4)).sum(axis=1)
    lengths = np.unique(
        2 ** np.ceil(np.log2([*sums, counts.max(axis=0) * 4]).clip(min=6, max=20)).astype(int),
        axis=0,
    )
    assert len(lengths) > 6

    graphs, compile_ = [], torch.compile

    def keep(graph, inputs):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(
        torch, "compile", lambda region, mode=None, **how: compile_(region, backend=keep, **how)
    )
    torch.compiler.reset()
    learner, data, timeline = learner_and_data(
        dataset, tmp_path, CPU, *TINY, "level_supervision.onset_epoch=10", f"steps={len(lengths)}"
    )
    learner.compile("default")
    ((first,),) = learner.feed(data, [0])
    for step, (boxes, regions) in enumerate(lengths):
        batch = first.batch.tensors
        rows = dict.fromkeys(("boxes", "labels", "box_images"), boxes) | dict.fromkeys(
            ("ignored", "ignored_images"), regions
        )
        longer = {
            name: getattr(batch, name)[torch.arange(count) % 64] for name, count in rows.items()
        }
        passes = [first._replace(batch=first.batch._replace(tensors=batch._replace(**longer)))]
        assert learner.step(step, timeline, passes)["loss"].isfinite()

    # The network: fixed, then any number of boxes, then of regions. The total: around the onset.
    networks = [graph for graph in graphs if "conv2d" in graph.code]
    assert len(networks) <= 3
    assert len(graphs) - len(networks) == 2
    assert not any(
        read in graph.code for graph in graphs for read in (".item(", "nonzero", "tolist")
    )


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
