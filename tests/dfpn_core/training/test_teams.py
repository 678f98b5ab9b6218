"""Several workers, as plain processes over gloo."""

from types import SimpleNamespace

import pytest

from dfpn_core.data.dataset import Dataset
from dfpn_core.data.shards import Shards
from dfpn_core.location import CacheSpace
from dfpn_core.recipes import load_recipe
from dfpn_core.training.learner import Learner
from dfpn_core.training.loop import Run, train
from dfpn_core.training.team import Team
from tests.support import write_image, write_voc
from tests.teams import RECIPES, assert_same_gradients, gradients, on_team
from tests.tiny import ingested, tiny_job


@pytest.mark.slow
@pytest.mark.parametrize(
    ("workers", "batch"),
    [(3, 2), *(pytest.param(n, 8, marks=pytest.mark.acceptance) for n in (3, 8))],
)
def test_workers_give_one_workers_gradient_and_statistics(dataset, tmp_path, workers, batch):
    alone = gradients(Team(), tmp_path, dataset.location, batch)
    assert all(max(gradient.abs().max() for gradient in alone[name]) > 0.01 for name in RECIPES)
    for together in on_team(workers, tmp_path, gradients, dataset.location, batch):
        assert_same_gradients(together, alone)


def train_both(team, folder, index):
    """Returns how often this worker read each image for scoring."""
    read, dataset, reads = Shards.read, Dataset.open(index), []
    val = {record.image for record in dataset.split("val")}
    Shards.read = lambda self, image: reads.extend({image} & val) or read(self, image)
    for name, settings in RECIPES.items():
        job = tiny_job(
            dataset, folder / name, recipe=load_recipe(name, [*settings, "batch=1", "epochs=1"])
        )
        assert list(train(job, team, CacheSpace(folder, 0)))[-1].val_ap is not None
    return len(reads)


@pytest.mark.slow
def test_two_workers_with_a_batch_of_one_empty_images_and_one_to_validate(tmp_path):
    for name in "train/a", "train/b", "train/empty1", "train/empty2", "val/c":
        write_image(tmp_path / f"data/{name}.jpg")
        write_voc(tmp_path / f"data/{name}.xml", *[[]] * ("empty" in name))
    dataset, _ = ingested(tmp_path / "data", tmp_path / "store")
    assert sum(on_team(2, tmp_path, train_both, dataset.location)) == len(RECIPES)
    assert all((tmp_path / name / "model/model.json").exists() for name in RECIPES)


def train_with_a_break(team, folder, index):
    for name, stops in ("whole", []), ("resumed", [2]):
        job = tiny_job(Dataset.open(index), folder / name, "batch=6", "precision=fp32", "steps=4")
        for stop in *stops, None:
            steps = train(job, team, CacheSpace(folder, 0))
            next((progress for progress in steps if progress.step == stop), None)
            steps.close()


@pytest.mark.slow
def test_three_workers_resume_bit_for_bit(dataset, tmp_path):
    on_team(3, tmp_path, train_with_a_break, dataset.location)
    assert len({file.read_bytes() for file in tmp_path.glob("*/model/model.safetensors")}) == 1


@pytest.mark.parametrize("workers", [1, 2, 4])
def test_minutes_are_sized_for_the_whole_team_by_whoever_is_first(
    workers, dataset, tmp_path, monkeypatch
):
    """On a clock by which a crop takes a second, and nothing else any time."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)

    def step(self, step, timeline, passes):
        clock.now += sum(len(one.batch.to("cpu").images) for one in passes)

    monkeypatch.setattr(Learner, "step", step)
    for module in "budget", "plan":
        monkeypatch.setattr(f"dfpn_core.training.{module}.time", clock)
    job = tiny_job(dataset, tmp_path, "batch=8", minutes=600)
    run = Run(job, Team(full_size=workers), CacheSpace(tmp_path, 0))
    assert run.timeline.steps == pytest.approx(600 * 60 / (8 / workers), rel=0.01)


@pytest.mark.parametrize(("size", "passes"), [(4, 1), (3, 2), (2, 2), (1, 4)])
def test_a_team_that_lost_workers_keeps_the_batch_and_the_size_of_a_pass(size, passes, monkeypatch):
    shares, recipe = [], load_recipe("dfpn-n", ["batch=4", "batch_growth=4"])
    monkeypatch.setattr(Team, "size", size)
    for rank in range(size):
        monkeypatch.setattr(Team, "rank", rank)
        shares += Team(full_size=4).share(recipe)
    assert len(shares) == size * passes
    assert max(map(len, shares)) <= 4
    assert sorted(slot for share in shares for slot in share) == list(range(16))
