"""Several workers, as plain processes."""

import torch
from torch import distributed, multiprocessing

from dfpn_core.data.batches import TrainingData
from dfpn_core.data.dataset import Dataset
from dfpn_core.device import Compute
from dfpn_core.location import CacheSpace
from dfpn_core.models.build import build_detector
from dfpn_core.recipes import load_recipe
from dfpn_core.training.learner import Learner
from dfpn_core.training.schedule import Timeline
from dfpn_core.training.team import Team
from tests.tiny import TINY, TINY_DMFFPN

RECIPES = {
    # Under size p's ReLU, the last bit of a sum can change the gradient by percents.
    "dfpn-n": (*TINY, "model.size=n", "level_supervision.onset_epoch=0"),
    "dmffpn-r18": (*TINY_DMFFPN, "batch=4"),
}


def on_team(size, folder, work, *arguments, backend="gloo"):
    """What `work(team, folder, *arguments)` returns on each worker."""
    multiprocessing.start_processes(_member, (size, folder, work, arguments, backend), size)
    return [torch.load(folder / f"{rank}.pt", "cpu") for rank in range(size)]


def _member(rank, size, folder, work, arguments, backend):
    torch.set_num_threads(1)
    if backend == "nccl":
        torch.cuda.set_device(rank)
    store = distributed.FileStore(str(folder / "meeting"), size)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size)
    torch.save(work(Team(distributed.group.WORLD), folder, *arguments), folder / f"{rank}.pt")
    distributed.destroy_process_group()


def gradients(team, folder, index, batch=8, steps=1, how="never", *changes):
    found, torch.backends.cudnn.allow_tf32 = {}, False
    for name, settings in RECIPES.items():
        recipe = load_recipe(name, [*settings, "precision=fp32", f"batch={batch}", *changes])
        recipe = recipe.model_copy(update={"compile": how}) if recipe.model.compiles else recipe
        torch.manual_seed(0)
        learner = Learner(build_detector(recipe.model, 3), recipe, Compute.choose("fp32"), team)
        (passes,) = learner.feed(
            TrainingData(Dataset.open(index), recipe, CacheSpace(folder, 0)), [3]
        )
        *_, figures = (learner.step(3, Timeline(recipe, 6), passes) for _ in range(steps))
        found[name] = [parameter.grad for parameter in learner.detector.parameters()]
        found[name, "statistics"] = list(learner.detector.buffers())
        found[name, "level weights"] = [value for key, value in figures.items() if "level" in key]
    return found


def assert_same_gradients(together, alone, within=1e-3):
    for key, tensors in alone.items():
        found, expected = (
            torch.cat([t.flatten().cpu() for t in ts]) for ts in (together[key], tensors)
        )
        assert (found - expected).norm() < within * expected.norm(), key
