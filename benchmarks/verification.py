"""What verifying stored bytes costs."""

import json
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from benchmarks.measure import table

# It times each function that verifies, on whatever thread, and prints their sum at the end.
_TIMED = """
import atexit, sys, time
from dfpn_core import checksums
from dfpn_core.data import shards
from dfpn_core.data.ingest import repair
spent, began = [], time.perf_counter()
def timed(function):
    def call(*arguments):
        start = time.thread_time()
        try:
            return function(*arguments)
        finally:
            spent.append(time.thread_time() - start)
    return call
for name in "is_sound", "seal", "checksum":
    setattr(checksums, name, timed(getattr(checksums, name)))
sys.modules["dfpn_core.storage"].is_sound = checksums.is_sound
shards.EncodedImage.is_sound = property(timed(shards.EncodedImage.is_sound.fget))
repair.repair = timed(repair.repair)
atexit.register(lambda: print(sum(spent), time.perf_counter() - began, file=sys.stderr))
from dfpn.cli.main import main
main()
"""


def share(arguments: Namespace, scratch: Path) -> None:
    """Processor seconds in checksums, against each command's seconds. Training is 60 steps."""

    def timed(name: str, *command: object) -> tuple[dict, tuple]:
        process = subprocess.run(
            ["env", f"DFPN_HOME={scratch}", sys.executable, "-c", _TIMED, *command, "--json"],
            capture_output=True,
            text=True,
            check=True,
        )
        verifying, whole = map(float, process.stderr.splitlines()[-1].split())
        return json.loads(process.stdout), (name, whole, verifying, f"{verifying / whole:.1%}")

    def rows():
        for name in "ingest", "ingest, unchanged":
            yield timed(name, "ingest", arguments.data)[1]
        for seed, name in enumerate(["train", "train, with its images cached"]):
            settings = "--recipe=dfpn-n", "--set=steps=60", f"--set=seed={seed}"
            trained, row = timed(name, "train", "--data", arguments.data, *settings)
            yield row
        model = trained["model"]
        yield timed("evaluate", "evaluate", "--data", arguments.data, "--model", model)[1]
        yield timed("predict, one image", "predict", model, min(arguments.data.rglob("*.jpg")))[1]

    table(["Command", "Seconds", "Verifying", "Share"], rows())


PARTS = (share,)
