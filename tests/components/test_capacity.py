import pytest

from components.cluster.capacity import NodeKind, Shape, fit
from dfpn_core.errors import UserError

HEAD, CPUS, GPUS = NodeKind(0, 0, 1), NodeKind(8, 0, 2), NodeKind(14, 2, 3)


@pytest.mark.parametrize(
    ("workers", "kinds", "shape"),
    [
        (1, [HEAD, CPUS], Shape(1, cpus=8, gpus=0, teams=2)),
        (3, [HEAD, CPUS], Shape(3, cpus=4, gpus=0, teams=1)),
        (2, [HEAD, CPUS, GPUS], Shape(2, cpus=7, gpus=1, teams=3)),
    ],
)
def test_workers_share_what_the_nodes_can_give(workers, kinds, shape):
    assert fit(workers, kinds, "here") == shape


@pytest.mark.parametrize(
    ("kinds", "message"),
    [([HEAD], "at most 0"), ([CPUS], "core, .* at most 16"), ([CPUS, GPUS], "GPU, .* at most 6")],
)
def test_more_workers_than_can_ever_exist_are_refused(kinds, message):
    with pytest.raises(UserError, match=message):
        fit(17, kinds, "here")
