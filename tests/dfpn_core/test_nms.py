import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from dfpn_core import nms


@given(st.integers(0, 10**6), st.integers(0, 400), st.sampled_from([0, 0.3, 0.65, 1]))
def test_it_keeps_what_torchvision_keeps(seed, count, iou):
    rng = np.random.default_rng(seed)
    corners = rng.uniform(-20, rng.choice([5, 200]), (count, 2))
    boxes = np.hstack([corners, corners + 1 + 60 * rng.random((count, 2)) ** 3])
    scores, labels = rng.random(count), rng.integers(3, size=count)
    expected = ops.batched_nms(*map(torch.from_numpy, (boxes, scores, labels)), iou)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nms, "_PAIRS_AT_ONCE", 500)
        kept = nms.nms(boxes, scores, labels, iou)
    assert np.flatnonzero(kept).tolist() == sorted(expected.tolist())


def test_a_removed_box_removes_no_other_and_the_first_of_equals_stays():
    row = np.array([[x, 0, x + 10, 10] for x in (0, 2, 4, 6, 8, 8)], float)
    kept = nms.nms(row, np.array([6, 5, 4, 3, 2, 2.0]), np.zeros(6, int), 0.5)
    assert kept.tolist() == [True, False, True, False, True, False]
