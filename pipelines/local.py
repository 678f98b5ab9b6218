"""Running the graph on this machine, in a child process group whose output goes to a log."""

import json
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from components import RUN_VARIABLE
from components.stopping import GRACE_S
from pipelines.parameters import Parameters

_EXECUTOR = "kfp.dsl.executor_main"
# Steps start in the user's folder, which may have a `components` of its own.
_PYTHON = {"PYTHONSAFEPATH": "1", "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}


def run_locally(parameters: Parameters, folder: Path) -> bool:
    """Run the pipeline with its files in `folder`, which names the run; say if it succeeded."""
    (folder / "parameters.json").write_text(json.dumps(parameters.for_kubeflow()))
    with log_file(folder).open("wb") as log:
        child = subprocess.Popen(
            [sys.executable, "-m", __name__, str(folder)],
            stdin=subprocess.PIPE,  # It closes when this process ends, however that happens.
            stdout=log,
            stderr=subprocess.STDOUT,
            env=os.environ | _PYTHON | {RUN_VARIABLE: folder.name},
            start_new_session=True,
        )
    try:
        return child.wait() == 0
    finally:
        _end_group(child)


def log_file(folder: Path) -> Path:
    return folder / "pipeline.log"


def _end_group(leader: subprocess.Popen[bytes]) -> None:
    """Only the running step is asked to end, so that Ray lives until it has its checkpoint."""
    try:
        if leader.poll() is None:
            leader.send_signal(signal.SIGSTOP)  # It would begin another.
            steps = list(filter(_is_step, psutil.Process(leader.pid).children(recursive=True)))
            for step in steps:
                with suppress(psutil.Error):
                    step.terminate()
            deadline = time.monotonic() + GRACE_S
            while any(map(_is_step, steps)) and time.monotonic() < deadline:
                time.sleep(0.05)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(leader.pid, signal.SIGKILL)


def _is_step(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return _EXECUTOR in process.cmdline()
    return False


def _with_interpreter(command: list[str], interpreter: str) -> list[str]:
    """Name the interpreter in a step's launcher, and nowhere else.

    kfp's own function replaces `python3` in parameter values too, and does not quote the path.
    """
    launch = f"python3 -m {_EXECUTOR}"
    ours = launch.replace("python3", shlex.quote(interpreter))
    return [part.replace(launch, ours) for part in command]


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(0, signal.SIGKILL)


def _execute(folder: Path) -> None:
    from kfp import local
    from kfp.local import subprocess_task_handler

    from pipelines.retrain import Placement, build_pipeline

    subprocess_task_handler.replace_python_executable = _with_interpreter
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(folder / "steps"))
    build_pipeline(Placement(pods=None))(**json.loads((folder / "parameters.json").read_text()))


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _execute(Path(sys.argv[1]))
