"""The private parts of torch that we use. Each has a slower public way, for when it is gone."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

_ONEDNN_NAMES: dict[type, str] = {nn.SiLU: "swish", nn.ReLU: "relu"}


def each(method: str, tensors: Sequence[Tensor], *arguments: Any, **options: Any) -> None:
    """Call an in-place `method` of every tensor, in a few kernels. A list has a value for each."""
    if together := getattr(torch, f"_foreach_{method}", None):
        together(tensors, *arguments, **options)
        return
    for number, tensor in enumerate(tensors):
        own = (one[number] if isinstance(one, list) else one for one in arguments)
        getattr(tensor, method)(*own, **options)


def fused_conv(
    conv: nn.Conv2d, activation: nn.Module, shape: torch.Size
) -> Callable[[Tensor], Tensor]:
    """For inputs of that shape: one oneDNN call, which is what `torch.compile` would emit."""
    if not _has_fused_conv():
        return lambda x: activation(conv(x))
    return _fused(conv, _ONEDNN_NAMES[type(activation)], shape)


def _fused(conv: nn.Conv2d, name: str, shape: torch.Size) -> Callable[[Tensor], Tensor]:
    geometry, onednn = (conv.padding, conv.stride, conv.dilation, conv.groups), torch.ops.mkldnn
    # Its kernels want the weights in a layout that depends on the input's shape.
    weight = onednn._reorder_convolution_weight(conv.weight, *geometry, shape)
    return lambda x: onednn._convolution_pointwise(x, weight, conv.bias, *geometry, name, [], "")


@functools.cache
def _has_fused_conv() -> bool:
    conv, x = nn.Conv2d(1, 1, 1, device="meta").to_empty(device="cpu"), torch.ones(1, 1, 1, 1)
    try:
        with torch.no_grad():
            _fused(conv, "swish", x.shape)(x)
    except (AttributeError, RuntimeError, TypeError):
        return False
    return True


def sizes_of_one_are_traced() -> AbstractContextManager[Any]:
    """Without it, a trace assumes that no dynamic size is ever 1. The export's check shows that."""
    try:
        config: Any = torch.fx.experimental._config
        patch: AbstractContextManager[Any] = config.patch(backed_size_oblivious=True)
    except AttributeError:
        return nullcontext()
    return patch


def skip_second_trace(program: torch.export.ExportedProgram) -> None:
    """The ONNX exporter then takes the operators as they are, so it must know every one."""
    program.graph.eliminate_dead_code()
    vars(program)["run_decompositions"] = lambda table: program
