"""Images that need not be in memory, since only a window of them is used at a time."""

import tempfile
from typing import Protocol

import numpy as np

from dfpn_core.data.images import Pixels

_MOST_PIXELS_IN_MEMORY = 2**24


class Picture(Protocol):
    """An array is one."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def nbytes(self) -> int: ...

    def __getitem__(self, window: tuple[slice, ...], /) -> Pixels: ...


class _OnDisk:
    """Each access maps the file anew, so that its pages do not pile up in this process."""

    nbytes = 0

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self._file = shape, tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def __getitem__(self, window: tuple[slice, ...]) -> Pixels:
        return np.array(np.memmap(self._file, np.uint8, "r", shape=self.shape)[window])

    def __setitem__(self, window: tuple[slice, ...], pixels: Pixels) -> None:
        """Not through a map, where a full disk would be a crash."""
        rows, columns = window
        for row, line in enumerate(pixels, rows.start):
            self._file.seek(3 * (row * self.shape[1] + columns.start))
            self._file.write(line.tobytes())

    def __del__(self) -> None:
        self._file.close()


def blank(height: int, width: int) -> Pixels | _OnDisk:
    """To be filled, window by window."""
    shape = height, width, 3
    return np.empty(shape, np.uint8) if height * width <= _MOST_PIXELS_IN_MEMORY else _OnDisk(shape)
