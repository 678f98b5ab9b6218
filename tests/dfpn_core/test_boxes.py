import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from dfpn_core import boxes

sides = st.integers(1, 40)
box_lists = st.lists(
    st.builds(lambda x, y, w, h: (x, y, x + w, y + h), sides, sides, sides, sides), min_size=1
).map(lambda rows: torch.tensor(rows, dtype=torch.float32))


@given(box_lists, box_lists)
def test_overlaps_equal_torchvisions(a, b):
    torch.testing.assert_close(boxes.iou(a[:, None], b), ops.box_iou(a, b))
    torch.testing.assert_close(boxes.generalised_iou(a[:, None], b), ops.generalized_box_iou(a, b))


@given(box_lists)
def test_centre_and_size_give_the_box_back(a):
    assert boxes.from_centres(boxes.centres(a), a[:, 2:] - a[:, :2]).equal(a)


def test_boxes_without_area_overlap_nothing():
    assert boxes.iou(torch.zeros(4), torch.zeros(4)) == 0


@given(box_lists, box_lists)
def test_the_wasserstein_distance_is_that_of_centres_and_half_sides(a, b):
    a_, b_ = (ops.box_convert(x, "xyxy", "cxcywh") * torch.tensor([1, 1, 0.5, 0.5]) for x in (a, b))
    expected = (a_[:, None] - b_).norm(dim=2)
    torch.testing.assert_close(
        boxes.wasserstein_distance(a[:, None], b), expected, atol=1e-4, rtol=0
    )
