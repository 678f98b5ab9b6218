"""Running the compiled graph on this machine, in a child process group that writes a log."""

import json
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NoReturn

import psutil

from dfpn.graph.kfp_internals import STEP_PROGRAM
from dfpn.graph.parameters import parameters_of
from dfpn.graph.pods import Placement
from dfpn.graph.retrain import Graph, compile_pipeline
from dfpn_components import EVENTS_VARIABLE, RUN_VARIABLE
from dfpn_components.cluster.processes import child_group
from dfpn_components.cluster.stopping import GRACE_S
from dfpn_components.context import Context
from dfpn_components.envelope import Envelope, Failure
from dfpn_components.request import Request
from dfpn_components.results import Outcome
from dfpn_components.steps.clean_up import clean_up
from dfpn_components.storage.pipeline_runs import RunFolder
from dfpn_components.storage.scratch import scratch_folder, scratch_variables
from dfpn_core.errors import RunError, ServiceError, full_disk

_FULL_BYTES = 2**20
_STOPPED = Failure(failure="The run was stopped by a signal or Ctrl-C.")


def run_locally(
    context: Context, request: Request, graph: Graph | str | PathLike[str] | None = None
) -> Outcome:
    parameters, logs, _ = parameters_of(request), context.workspace.logs, context.executor
    logs.mkdir(exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%dT%H%M%S-"), dir=logs))
    context, log = replace(context, run=folder.name), folder / "pipeline.log"
    (folder / "parameters.json").write_text(json.dumps(parameters))
    compile_pipeline(folder / "graph.yaml", Placement(), graph)
    files = RunFolder.of(context.workspace, context.run)
    with ExitStack() as stack:
        with suppress(ServiceError):  # The graph reports it, to the webhook too.
            stack.enter_context(context.claiming(files.location))
        try:
            succeeded = _execute(context, folder, log)
        except (KeyboardInterrupt, SystemExit):  # The graph's own clean-up has died with it.
            clean_up(context, request.name, _STOPPED)
            raise
        ending = files.ending()
    return ending.open() if succeeded else _raise(ending, log)


def _execute(context: Context, folder: Path, log: Path) -> bool:
    variables = {RUN_VARIABLE: context.run, EVENTS_VARIABLE: str(context.events.file)}
    with (
        scratch_folder() as scratch,
        child_group(
            ["dfpn.graph.runner", str(folder)], variables | scratch_variables(scratch), log
        ) as child,
    ):
        try:
            return child.wait() == 0
        finally:
            if child.poll() is None:
                _end_step(child)


def _end_step(runner: subprocess.Popen[bytes]) -> None:
    """Only the running step is asked to end, so that its workers can save a checkpoint."""
    runner.send_signal(signal.SIGSTOP)  # It would begin another.
    steps = list(filter(_is_step, psutil.Process(runner.pid).children(recursive=True)))
    for step in steps:
        with suppress(psutil.Error):
            step.terminate()
    deadline = time.monotonic() + GRACE_S
    while any(map(_is_step, steps)) and time.monotonic() < deadline:
        time.sleep(0.05)


def _is_step(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return STEP_PROGRAM in process.cmdline()
    return False


def _raise(ending: Envelope[Outcome], log: Path) -> NoReturn:
    failure = ending.failure or Failure(failure="One of your own steps failed.")
    if failure.is_mistake:
        raise RunError(failure.failure, ending.result, True) if ending.result else failure.error()
    if shutil.disk_usage(log.parent).free < _FULL_BYTES:
        raise full_disk(log)  # Nor could the step that failed say why.
    raise RunError(f"The pipeline failed. {failure.described}\nIts log: {log}", ending.result)
