"""How this process frees memory."""

import atexit
import ctypes
import gc
import platform


def collect_rarely() -> None:
    """For a process of our own, before its imports.

    Searching all that torch and MLflow define for garbage, again and again and once more at the
    end, is two fifths of a short command's time.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 300)
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks, for the rest of this process.

    By default it hands each freed activation back to the kernel, and the next step pays a page
    fault for every 4 KB of it.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # From malloc.h.
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
