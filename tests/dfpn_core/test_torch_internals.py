"""A release of torch that lacks the private parts which we use."""

from types import SimpleNamespace

import pytest
import torch

import dfpn_core
from dfpn_core import torch_internals


def test_a_model_still_predicts(model, scenes, monkeypatch):
    photo = scenes / "val/scene-val-0000.jpg"
    (expected,) = dfpn_core.load(model.path).predict(photo)
    assert torch_internals._has_fused_conv()
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    monkeypatch.setattr(
        torch_internals, "_has_fused_conv", torch_internals._has_fused_conv.__wrapped__
    )
    (found,) = dfpn_core.load(model.path).predict(photo, min_score=0.01)
    assert abs(expected.boxes[:5, None] - found.boxes).max(axis=2).min(axis=1).max() < 1


@pytest.mark.parametrize(
    ("method", "others", "options"),
    [("lerp_", [[torch.ones(2), torch.ones(3)], 0.25], {}), ("mul_", [torch.tensor(3.0)], {})],
)
def test_tensors_are_still_changed_alike(monkeypatch, method, others, options):
    together, singly = ([torch.arange(2.0), torch.arange(3.0)] for _ in range(2))
    torch_internals.each(method, together, *others, **options)
    monkeypatch.delattr(torch, f"_foreach_{method}")
    torch_internals.each(method, singly, *others, **options)
    torch.testing.assert_close(singly, together)
    assert not singly[1].equal(torch.arange(3.0))
