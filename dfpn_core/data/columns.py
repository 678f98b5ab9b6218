"""An array for each row as one Arrow list column, and back, without visiting the values."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def list_column(rows: Sequence[NDArray[Any]]) -> pa.ListArray:
    """One or more arrays, all (N,) or all (N, 4)."""
    joined = np.concatenate(rows)
    values = pa.array(joined.ravel())
    if joined.ndim == 2:
        values = pa.FixedSizeListArray.from_arrays(values, joined.shape[1])
    return pa.ListArray.from_arrays(np.cumsum([0, *map(len, rows)], dtype=np.int32), values)


def arrays_of(column: pa.ListArray) -> list[NDArray[Any]]:
    """The rows are views of one buffer."""
    values = column.values
    if pa.types.is_fixed_size_list(values.type):
        flat = values.flatten().to_numpy().reshape(-1, values.type.list_size)
    else:
        flat = values.to_numpy(zero_copy_only=False)
    return [flat[start:end] for start, end in pairwise(column.offsets.to_numpy().tolist())]
