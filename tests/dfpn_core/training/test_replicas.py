import pytest
import torch

from dfpn_core.recipes import load_recipe
from dfpn_core.training.replicas import replica_count
from dfpn_core.training.team import Team
from tests.tiny import CPU, TINY, learner_and_data

SETTINGS = *TINY, "batch=16", "level_supervision.onset_epoch=0"


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def learnt(dataset, folder, steps, *overrides, state=None):
    learner, data, timeline = learner_and_data(dataset, folder, CPU, *SETTINGS, *overrides)
    if state:
        learner.load_state_dict(state)
    for step, passes in zip(steps, learner.feed(data, steps), strict=True):
        learner.step(step, timeline, passes)
    return learner


def weights(learner):
    return torch.cat([one.detach().flatten() for one in learner.detector.parameters()])


def test_two_threads_learn_what_one_does_from_the_same_halves(dataset, tmp_path):
    together = weights(learnt(dataset, tmp_path, range(3)))
    assert torch.get_num_threads() == 2
    torch.set_num_threads(1)
    alone = weights(learnt(dataset, tmp_path, range(3), "micro_batch=8"))
    torch.testing.assert_close(together, alone, rtol=0, atol=0)


def test_replicas_resume_exactly(dataset, tmp_path):
    state = learnt(dataset, tmp_path, range(2)).state_dict()
    resumed = learnt(dataset, tmp_path, range(2, 4), state=state).state_dict()
    whole = learnt(dataset, tmp_path, range(4)).state_dict()
    for part in "detector", "average":
        torch.testing.assert_close(resumed[part], whole[part], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "change", "count"),
    [
        ("dfpn-n", "batch=16", 2),
        ("dfpn-n", "batch=15", 1),
        ("dfpn-n", "micro_batch=24", 1),
        ("dfpn-paper-visdrone", "seed=0", 1),
        ("dmffpn-r18", "batch=16", 1),
    ],
)
def test_a_batch_is_split_only_where_that_is_sound(name, change, count):
    assert replica_count(load_recipe(name, [change]), CPU, Team()) == count
