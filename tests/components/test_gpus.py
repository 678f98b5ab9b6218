"""A machine whose eight GPUs torch counts and cannot use, as under a CUDA 12 driver."""

import json
import os

import pytest
import torch

from tests.support import sets
from tests.tiny import TINY


@pytest.fixture(autouse=True)
def old_driver(monkeypatch, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 535.183.01\necho 535.183.01\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(
        torch.cuda, "device_count", lambda: 0 if "CUDA_VISIBLE_DEVICES" in os.environ else 8
    )
    monkeypatch.setattr(
        "dfpn_components.steps.doctor._mlflow", lambda _: "Not this test's concern."
    )


def test_doctor_names_the_driver(call):
    (failed,) = (one for one in call("doctor", "--json", status=2)["checks"] if not one["ok"])
    assert "needs NVIDIA driver 580 or later, and this is 535.183.01" in json.dumps(failed)


def test_training_takes_the_cpu_only_when_told_to(call, scenes, monkeypatch):
    train = "train", "--data", scenes, "--recipe", "dfpn-n", *sets(*TINY)
    assert "driver 580" in call(*train, status=2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert call(*train, "--json")["steps"] == 6
    assert call("doctor", "--json")["ok"]
