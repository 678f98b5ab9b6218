"""Overlapping work that releases the GIL, such as decoding, with its consumer."""

import functools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import repeat, takewhile
from pathlib import Path
from typing import TypeVar, cast

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 16
TRANSFER_THREADS = 16  # For work that waits on a network.


def usable_cores() -> int:
    """A pod sees all of its node's cores, but may use only its quota of them."""
    has_affinity = hasattr(os, "sched_getaffinity")
    seen = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return max(1, round(min(seen, cpu_quota())))


@functools.cache
def cpu_quota(cgroup: Path = Path("/sys/fs/cgroup")) -> float:
    """The container's, in cores, under cgroup version 2 or 1."""
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            return int(quota) / int(period) if quota.isdigit() else math.inf
    return math.inf


def compute_threads() -> int:
    """For a network's operators: OMP_NUM_THREADS, as torch has it, or else every core."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return (asked.isdigit() and int(asked)) or usable_cores()


def map_ahead(
    function: Callable[[T], R],
    items: Iterable[T],
    threads: int | None = None,
    ahead: int = 2,
    share: Callable[[R], float] | None = None,
) -> Generator[R, None, None]:
    """Like `map`, in order, but on threads that each stay up to `ahead` items ahead.

    `share` says how much of the memory for waiting results one takes. Its neighbours are
    presumed alike, so that fewer wait after a large one.
    """
    threads = threads or min(usable_cores(), _MOST_THREADS)
    pending: deque[Future[R]] = deque()
    pool, room = ThreadPoolExecutor(threads), 1 if share else ahead * threads
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            while len(pending) > room:
                result = pending.popleft().result()
                if share:
                    room = max(1, int(min(ahead * threads, 1 / max(share(result), 1e-9))))
                yield result
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def iterate_ahead(items: Iterator[T]) -> Iterator[T]:
    """Advance an iterator that never gives None on a thread of its own."""
    advanced = map_ahead(lambda _: next(items, None), repeat(None), threads=1)
    return cast(Iterator[T], takewhile(lambda item: item is not None, advanced))


def shared_cache(function: Callable[..., R], size: int) -> Callable[..., R]:
    """`functools.lru_cache`, but threads that miss together wait for one call."""
    lock = threading.Lock()

    @functools.lru_cache(size)
    def entry(*key: object) -> "tuple[threading.Lock, list[R]]":
        return threading.Lock(), []

    def cached(*key: object) -> R:
        with lock:
            own_lock, result = entry(*key)
        with own_lock:
            if not result:
                result.append(function(*key))
        return result[0]

    return cached
