"""ONNX's equivalents of the operators in our networks that torch's exporter has no entry for.

The exporter would break them into simpler ones, by tracing the whole network a second time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnxscript import opset18
from torch import Tensor

op: Any = opset18  # Its annotations take no Python numbers, though it does.
OPSET: int = op.version
_LARGEST = torch.finfo(torch.float32).max


@torch.library.custom_op("dfpn::suppression", mutates_args=())
def suppression(
    boxes: Tensor, scores: Tensor, most: Tensor, nms_iou: Tensor, min_score: Tensor
) -> Tensor:
    """Stands for ONNX's NonMaxSuppression while the graph is traced."""
    raise NotImplementedError


@suppression.register_fake
def _suppressions_shape(boxes: Tensor, *others: Tensor) -> Tensor:
    return boxes.new_empty((torch.library.get_ctx().new_dynamic_size(), 3), dtype=torch.int64)


def _suppression(boxes: Any, scores: Any, most: Any, nms_iou: Any, min_score: Any) -> Any:
    return op.NonMaxSuppression(boxes, scores, most, nms_iou, min_score)


def _converted(x: Any, dtype: int, *_: Any, **__: Any) -> Any:
    """The rest says where and how to copy it."""
    return op.Cast(x, to=dtype)


def _grid(sides: Sequence[Any], indexing: str) -> list[Any]:
    first, second = map(op.Unsqueeze, sides, ([1], [0]) if indexing == "ij" else ([0], [1]))
    return [op.Expand(first, op.Shape(second)), op.Expand(second, op.Shape(first))]


def _finite(x: Any) -> Any:
    return op.Clip(op.Where(op.IsNaN(x), 0.0, x), -_LARGEST, _LARGEST)


_aten = torch.ops.aten
TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.ops.dfpn.suppression.default: _suppression,
    _aten.add_.Tensor: lambda x, y: op.Add(x, y),
    _aten.detach_.default: lambda x: op.Identity(x),
    _aten.item.default: lambda x: op.Identity(x),
    _aten.meshgrid.indexing: _grid,
    _aten.nan_to_num.default: _finite,
    _aten.relu_.default: lambda x: op.Relu(x),
    _aten.rsub.Scalar: lambda x, minuend: op.Sub(op.CastLike(minuend, x), x),
    _aten.to.dtype: _converted,
    _aten.to.dtype_layout: _converted,
    _aten.to.device: lambda x, device, dtype, *_: _converted(x, dtype),
}
