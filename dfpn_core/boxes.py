"""Pure functions on boxes. A box is `x1, y1, x2, y2` in pixels, on the last axis."""

import torch
from torch import Tensor

_TINY_AREA = 1e-9


def area(boxes: Tensor) -> Tensor:
    """(..., 4) -> (...). A box that is turned inside out has no area."""
    width, height = sides(boxes).clamp(min=0).unbind(dim=-1)
    return width * height


def sides(boxes: Tensor) -> Tensor:
    """(..., 4) -> (..., 2) as width, height."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Tensor) -> Tensor:
    """(..., 4) -> (..., 2) as x, y."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def from_centres(centre: Tensor, size: Tensor) -> Tensor:
    """(..., 2) and (..., 2) -> (..., 4)."""
    return torch.cat([centre - size / 2, centre + size / 2], dim=-1)


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Intersection over union of corresponding boxes; `a` and `b` broadcast."""
    shared, union = _shared_and_union(a, b)
    return shared / union


def generalised_iou(a: Tensor, b: Tensor) -> Tensor:
    """IoU less the share of the enclosing box that neither covers; `a` and `b` broadcast."""
    shared, union = _shared_and_union(a, b)
    hull = torch.cat([a[..., :2].minimum(b[..., :2]), a[..., 2:].maximum(b[..., 2:])], dim=-1)
    return shared / union - 1 + union / area(hull).clamp(min=_TINY_AREA)


def wasserstein_distance(a: Tensor, b: Tensor) -> Tensor:
    """In pixels, between the Gaussians that corresponding boxes outline; `a` and `b` broadcast."""
    # The sum of the squared differences of the centres and of the half sides is this too.
    return ((a - b).square().sum(dim=-1) / 2 + _TINY_AREA).sqrt()


def contains(boxes: Tensor, points: Tensor) -> Tensor:
    """(..., M, 4) and (..., P, 2) -> (..., M, P): whether a point lies strictly inside a box."""
    x1, y1, x2, y2 = boxes[..., None, :].unbind(-1)
    x, y = points[..., None, :, :].unbind(-1)
    return (x > x1) & (x < x2) & (y > y1) & (y < y2)


def _shared_area(a: Tensor, b: Tensor) -> Tensor:
    """Of corresponding boxes; `a` and `b` broadcast."""
    return area(torch.cat([a[..., :2].maximum(b[..., :2]), a[..., 2:].minimum(b[..., 2:])], dim=-1))


def _shared_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    shared = _shared_area(a, b)
    return shared, (area(a) + area(b) - shared).clamp(min=_TINY_AREA)
