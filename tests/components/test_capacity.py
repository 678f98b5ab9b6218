import pytest

from dfpn_components.cluster.capacity import NodeKind, Shape, fit
from dfpn_core.errors import UserError
from tests.support import cluster_nodes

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
    [
        ([HEAD], "Add a worker group"),
        ([CPUS], "core, .* at most 16"),
        ([CPUS, GPUS], "GPU, .* at most 6"),
    ],
)
def test_more_workers_than_can_ever_exist_are_refused(kinds, message):
    with pytest.raises(UserError, match=message):
        fit(17, kinds, "here")


def test_a_cluster_from_rays_own_launcher_is_sized_by_its_file(tmp_path, monkeypatch):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("""
        head_node_type: small
        available_node_types:
          small: {resources: {CPU: 2}, max_workers: 0}
          large: {resources: {CPU: 32, GPU: 4}, max_workers: 2}
    """)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert cluster_nodes().shape(8) == Shape(8, cpus=8, gpus=1, teams=1)
