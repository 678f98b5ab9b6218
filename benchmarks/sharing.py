"""Training while another program holds a core."""

import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from benchmarks.inputs import ingested
from benchmarks.measure import table

_EPOCH = """
import sys, dfpn_core
from pathlib import Path
from benchmarks.training import Location, epoch
print(epoch(Location(sys.argv[1]), Path(sys.argv[2]), ("dfpn-n", *sys.argv[3:]), 6, 10**6)[0])
"""


def beside_a_busy_program(arguments: Namespace, scratch: Path) -> None:
    """Six seconds of `dfpn-n`, in crops a second."""
    index = ingested(arguments.data, scratch).location

    def rate(variables: tuple[str, ...] = (), settings: tuple[str, ...] = ()) -> float:
        command = "env", *variables, sys.executable, "-c", _EPOCH, index, scratch, *settings
        return float(subprocess.check_output(command))

    ways = {
        "By default": {},
        "Sharing each operator": {"settings": ("micro_batch=24",)},
        "One thread": {"variables": ("OMP_NUM_THREADS=1",)},
    }
    rate()  # Fills the cache.
    idle = [rate(**way) for way in ways.values()]
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            shared = [rate(**way) for way in ways.values()]
        finally:
            busy.kill()
    table(
        ["Threads", "On an idle machine", "Beside a busy program"],
        zip(ways, idle, shared, strict=True),
    )


PARTS = (beside_a_busy_program,)
