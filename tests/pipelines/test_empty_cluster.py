"""A head that takes no work, and a node that joins late with a GPU that torch cannot use."""

import json

import pytest
import torch

from tests.nodes import two_nodes
from tests.support import Command, dfpn, sets
from tests.tiny import TINY

pytestmark = pytest.mark.slow


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a usable GPU")
@pytest.mark.acceptance
def test_training_waits_for_a_node_and_refuses_its_unusable_gpu(scenes, tmp_path):
    with two_nodes(tmp_path, head_cpus=0, worker_gpus=1, worker_is_late=True) as cluster:
        train = "train", "--data", scenes, "--recipe", "dfpn-n", *sets(*TINY)
        with Command(*train, **cluster.environment()) as command:
            command.wait_for(lambda: "no worker yet" in command.said)
            cluster.worker.start()
            assert command.process.wait(300) == 2, command.said
            assert "cannot use the GPUs" in command.said.splitlines()[-1]
            assert "from step" not in command.said
        checks = json.loads(dfpn("doctor", "--json", **cluster.environment()).stdout)["checks"]
    (failed,) = (one for one in checks if not one["ok"])
    assert (failed["check"], failed["detail"][:5]) == ("gpus", "torch")
