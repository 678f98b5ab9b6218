"""Timing in a process of its own, so that no contestant inherits another's caches or allocator."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

PROGRAM = sys.executable, "-c", "from dfpn.cli.main import main; main()"


class Timed(NamedTuple):
    seconds: float
    gigabytes: float  # Peak memory.
    result: Any


def dfpn(home: Path, *arguments: object, **variables: str) -> Timed:
    """The command, start-up included."""
    # A child starts with its parent's peak, so a small shell stands between.
    peak = home.with_suffix(".peak")
    command = "/usr/bin/time", "-f", "%M", "-o", peak, *PROGRAM, *arguments, "--json"
    start = time.perf_counter()
    process = subprocess.run(
        list(map(str, command)),
        env=os.environ | variables | {"DFPN_HOME": str(home)},
        capture_output=True,
    )
    if process.returncode:
        sys.exit(process.stderr.decode())
    return Timed(
        time.perf_counter() - start, int(peak.read_text()) * 1024 / 1e9, json.loads(process.stdout)
    )


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _quiet) as pool:
        return pool.submit(function, *arguments).result()


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of `repeats`."""
    import torch

    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        durations.append(time.perf_counter() - start)
    return min(durations)


def peak_gigabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as soon as it is measured."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def _quiet() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
