"""The private parts of kfp that we use. If one is gone, the error says which kfp to install."""

import pkgutil
import shlex
from contextlib import suppress
from typing import Any

from dfpn_core.errors import UserError

STEP_PROGRAM = "kfp.dsl.executor_main"
_CONDITIONS = "kfp.local.orchestrator.enhanced_dag_orchestrator:ConditionEvaluator"


def correct_local_runner() -> None:
    _replace("kfp.local.subprocess_task_handler", "replace_python_executable", _with_interpreter)
    resolve = _find(f"{_CONDITIONS}._resolve_pipeline_channel")

    def with_named_outputs(channel: str, store: Any) -> Any:
        """kfp's own finds only a task's unnamed output, and skips a condition on any other."""
        words = channel.removeprefix("pipelinechannel--").split("-")
        for cut in range(1, len(words)):
            with suppress(ValueError):
                return store.get_task_output("-".join(words[:cut]), "-".join(words[cut:]))
        return resolve(channel, store)

    _replace(_CONDITIONS, "_resolve_pipeline_channel", staticmethod(with_named_outputs))


def delete_schedule_keeping_runs(client: Any, schedule: str) -> None:
    """By default its runs would go with it, even one in progress, with no exit handler."""
    try:
        delete = client._recurring_run_api.recurring_run_service_delete_recurring_run
    except AttributeError as error:
        raise _gone("a way to keep a schedule's runs") from error
    delete(schedule, propagation_policy="ORPHAN")


def _with_interpreter(command: list[str], interpreter: str) -> list[str]:
    """Name the interpreter in a step's launcher, and nowhere else.

    kfp's own function replaces `python3` in parameter values too, and does not quote the path.
    """
    launch = f"python3 -m {STEP_PROGRAM}"
    ours = launch.replace("python3", shlex.quote(interpreter))
    return [part.replace(launch, ours) for part in command]


def _replace(owner: str, name: str, replacement: object) -> None:
    _find(f"{owner}.{name}")
    setattr(_find(owner), name, replacement)


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise _gone(name) from error


def _gone(what: str) -> UserError:
    return UserError(f"This release of kfp lacks {what}. Install the one that dfpn requires.")
