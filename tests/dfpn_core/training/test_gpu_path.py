"""What can be shown of the GPU path without a GPU."""

import pytest
import torch

from dfpn_core.data.batches import TrainingData
from dfpn_core.errors import UserError
from dfpn_core.inference.torch_network import TorchNetwork
from dfpn_core.location import CacheSpace
from dfpn_core.models.dfpn.detector import DFPN
from dfpn_core.recipe import DetectionSettings
from dfpn_core.recipes import load_recipe
from dfpn_core.training.compiling import forget_other_networks
from dfpn_core.training.memory import largest_pass
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.setup import Setup
from dfpn_core.training.team import Team
from tests.host_waits import host_waits
from tests.tiny import CPU, TINY, TINY_DMFFPN, finish, learner_and_data, tiny_job, with_more_padding


@pytest.fixture
def graphs(monkeypatch):
    """Those that torch.compile traces. They run as they are."""
    graphs, compile_ = [], torch.compile

    def keep(graph, inputs):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(
        torch, "compile", lambda region, **how: compile_(region, backend=keep, **how)
    )
    forget_other_networks.cache_clear()
    return graphs


@pytest.mark.slow
def test_the_network_is_traced_once_whatever_the_boxes_and_the_levels_weights(
    dataset, tmp_path, graphs, monkeypatch
):
    """Over a budget's warm-up, the run, its validations, and more trials than torch keeps."""
    monkeypatch.setattr(TrainingData, "load", with_more_padding(TrainingData.load, 6))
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
