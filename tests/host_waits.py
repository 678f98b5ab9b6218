"""Counts, on a CPU, the places where the host would wait for a GPU."""

from collections import Counter
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

READS = {"item", "tolist", "cpu", "__bool__", "__int__", "__float__", "__index__"}
INDEXING = {"index", "index_put", "index_put_"}


class _Calls(TorchFunctionMode):
    """Reads of values, and constants that are copied over. Code takes its branches for a GPU."""

    def __init__(self, waits):
        super().__init__()
        self._waits = waits

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = options or {}, function.__name__
        if function == torch.Tensor.is_cpu.__get__:
            return False
        if name in READS or (name in ("tensor", "as_tensor") and "device" in options):
            self._waits[name] += 1
        return function(*arguments, **options)


class _Operators(TorchDispatchMode):
    """Those whose results have a size that only the device knows."""

    def __init__(self, waits):
        super().__init__()
        self._waits = waits

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        name = operator.overloadpacket.__name__
        if name in INDEXING:
            waits = any(one is not None and one.dtype == torch.bool for one in arguments[1])
        else:
            waits = name == "nms" or torch.Tag.dynamic_output_shape in operator.tags
        if waits:
            self._waits[name] += 1
        return operator(*arguments, **(options or {}))


@contextmanager
def host_waits():
    waits = Counter()
    with _Calls(waits), _Operators(waits):
        yield waits
