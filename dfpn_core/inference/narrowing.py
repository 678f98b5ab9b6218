"""An ONNX graph's convolutions in fewer bits. Boxes are still decoded in fp32."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    needed, kept = set[str](), []
    for node in reversed(model.graph.node):
        if node.op_type == "Conv" or needed.intersection(node.output):
            needed.update(node.input)
        else:
            kept.append(node.name)
    narrow = convert_float_to_float16(model, keep_io_types=True, node_block_list=kept)
    OnnxModel(narrow).topological_sort()
    return narrow  # type: ignore[no-any-return]


def to_int8(model: onnx.ModelProto, examples: Iterable[dict[str, Any]]) -> onnx.ModelProto:
    """Each convolution's input and weights, in the form that OpenVINO fuses."""
    convolutions = [node for node in model.graph.node if node.op_type == "Conv"]
    logging.disable(logging.WARNING)  # It advises on the root logger.
    try:
        with tempfile.TemporaryDirectory() as scratch:
            quantization.quantize_static(
                model,
                file := Path(scratch, "int8.onnx"),
                _Examples(examples),
                op_types_to_quantize=["Conv"],
                nodes_to_exclude=[convolutions[0].name],  # Faint objects differ by a few levels.
                per_channel=True,
                # SiLU is seldom negative. A symmetric range wastes a bit, which cost 8 AP.
                activation_type=quantization.QuantType.QUInt8,
                extra_options={
                    "CalibMovingAverage": True,
                    "OpTypesToExcludeOutputQuantization": ["Conv"],
                    "QuantizeBias": False,
                },
            )
            return onnx.load(file)
    finally:
        logging.disable(logging.NOTSET)


class _Examples:
    def __init__(self, examples: Iterable[dict[str, Any]]) -> None:
        self._examples = iter(examples)

    def get_next(self) -> dict[str, Any] | None:
        return next(self._examples, None)
