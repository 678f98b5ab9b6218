"""Runs each stage in a process of its own, and rewrites one JSON file after each.

It needs only the standard library and pip, since it installs what the stages lack.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from benchmarks.gpu_check import BUNDLE

# Each with the most seconds that it may take. Those that compile are last, and take what is left.
STAGES = {
    "machine": 40,
    "data": 40,
    "tests": 150,
    "dfpn_training": 60,
    "yolox_training": 60,
    "yolo11_training": 90,
    "dmffpn_training": 60,
    "faster_rcnn_training": 60,
    "prediction": 90,
    "accuracy": 120,
    "dfpn_training_searched": 60,
    "dfpn_training_replayed": 60,
    "dfpn_training_compiled": 300,
    "tests_compiled": 300,
}
_MINUTES = 9.5
_NO_TIME = {"skipped": "No time was left. Give more MINUTES, or name it in STAGES."}


def install_missing(site: Path) -> None:
    """Into a scratch folder. The image's own packages stay, unless pydantic needs others."""
    present = {one.name.lower().replace("-", "_") for one in metadata.distributions()}
    present -= {"pydantic", "pydantic_core", "typing_extensions", "typing_inspection"}
    wheels = [
        w for w in (BUNDLE / "wheels").iterdir() if w.name.split("-")[0].lower() not in present
    ]
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"
    if subprocess.run([*pip, "--no-compile", f"--target={site}", *wheels]).returncode:
        version = ".".join(map(str, sys.version_info[:2]))
        sys.exit(f"The wheels do not suit this machine. Pack them with GPU_PYTHON={version}.")


def run_stage(name: str, scratch: Path, own_limit_s: float, limit_s: float) -> dict:
    """`limit_s` is what is left for all stages. Running out of that is no fault of the machine."""
    if limit_s <= 0:
        return _NO_TIME
    began, log, result = time.monotonic(), scratch / f"{name}.log", scratch / f"{name}.json"
    path = os.pathsep.join(map(str, [BUNDLE.parent, scratch / "site"]))
    process = subprocess.Popen(
        [sys.executable, "-m", "benchmarks.gpu_check.stages", name, scratch],
        env=os.environ | {"PYTHONPATH": path, "HF_HUB_OFFLINE": "1"},
        cwd=scratch,
        stdout=log.open("w"),
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        error = (
            process.wait(min(own_limit_s, limit_s))
            and log.read_text(errors="replace")[-3000:] + "It failed."
        )
    except subprocess.TimeoutExpired:
        if limit_s < own_limit_s:
            return _NO_TIME
        error = f"It was stopped after {own_limit_s:.0f} s."
    finally:
        with suppress(ProcessLookupError):  # With its loaders and compilers.
            os.killpg(process.pid, signal.SIGKILL)
    ending = {"error": error} if error else json.loads(result.read_text())
    return {"seconds": round(time.monotonic() - began), **ending}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("stages", nargs="*", help=f"by default all: {', '.join(STAGES)}")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--minutes", type=float, default=_MINUTES, help="for all stages")
    arguments = parser.parse_args()
    if unknown := set(arguments.stages) - set(STAGES):
        parser.error(f"there is no stage {', '.join(unknown)}")
    if not BUNDLE.is_dir():
        parser.error(f"{BUNDLE} is missing. Run `make gpu-bundle DATA=FOLDER` with a network.")
    deadline, results = time.monotonic() + 60 * arguments.minutes, {}
    chosen = {"machine", "data", *(arguments.stages or STAGES)}
    with tempfile.TemporaryDirectory() as scratch:
        install_missing(Path(scratch, "site"))
        for name in (name for name in STAGES if name in chosen):
            limits_s = STAGES[name] * arguments.minutes / _MINUTES, deadline - time.monotonic()
            results[name] = run_stage(name, Path(scratch), *limits_s)
            arguments.out.write_text(json.dumps(results, indent=2))
            print(name, json.dumps(results[name]), flush=True)
    if failed := [name for name, result in results.items() if "error" in result]:
        sys.exit(f"Failed: {', '.join(failed)}.")
    gpus = results["machine"].get("gpus")
    print(f"Passed on {', '.join(gpus)}." if gpus else "It ran on the CPU. NO GPU WAS CHECKED.")


if __name__ == "__main__":
    main()
