"""What runs an ONNX file: ONNX Runtime, or OpenVINO, which is the faster in fewer bits."""

import importlib.util
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import onnxruntime

from dfpn_core.threads import compute_threads

Engine = Callable[[Mapping[str, Any]], list[Any]]


def onnx_session(file: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = compute_threads(), 3
    return onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])


def openvino_engine(file: Path) -> Engine | None:
    """None where it is not installed."""
    if not importlib.util.find_spec("openvino"):
        return None
    # Its converter reports each import to its maker. It is optional, so it can be withheld.
    modules: dict[str, Any] = sys.modules
    modules.setdefault(converter := "openvino.tools.ovc", None)
    try:
        import openvino
    finally:
        if modules[converter] is None:
            del modules[converter]
    settings = {"INFERENCE_NUM_THREADS": compute_threads(), "ENABLE_CPU_PINNING": False}
    core = openvino.Core()
    compiled = core.compile_model(core.read_model(file), "CPU", settings)
    return lambda inputs: list(compiled.create_infer_request().infer(dict(inputs)).values())
