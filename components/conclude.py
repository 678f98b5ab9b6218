"""The graph's last step, and what runs after it however it ended."""

import html
import json
import os
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import Any

from components import RUN_VARIABLE
from components.checks import require_storage
from components.events import note
from components.handover import RunFolder, failure_of, last_success
from components.pod import require_settings
from components.results import Outcome, Plan, Success
from components.workspace import Workspace
from dfpn_core.errors import UserError
from dfpn_core.text import printable

_WEBHOOK_TIMEOUT_S = 20


def conclude(plan: Plan, outcome: Outcome) -> Outcome:
    """Fail the run if a recipe did, now that the others have had their chance."""
    RunFolder.of().outcome.write(outcome.model_dump_json())
    if outcome.failures:
        raise failure_of(outcome.failures)
    last_success(plan.name).write(
        Success(fingerprint=plan.fingerprint, outcome=outcome).model_dump_json()
    )
    return outcome


def clean_up(name: str, run: str | None = None, failure: str | None = None) -> None:
    """Tell the webhook how the run ended, and stop its stray jobs."""
    run = run or os.environ[RUN_VARIABLE]
    if url := os.environ.get("DFPN_WEBHOOK_URL"):
        ending = _failed(failure) if failure else _ending(run)
        _call(url, {"run": run, "name": name} | ending | {"text": _for_chat(name, ending)})
    with suppress(UserError):  # `dfpn clean` will then wait for its age.
        RunFolder.of(run).ended.write("")
    try:
        if cluster := Workspace.from_environment().cluster:
            from components.cluster.jobs_api import JobsApi

            for job in JobsApi(cluster).stop_run(run):
                note(f"Stopped the job {job}.")
    except UserError as error:
        note(f"This run's jobs could not be stopped, and will end by themselves. {error}")


def _ending(run: str) -> dict[str, Any]:
    try:
        require_settings()
        folder = RunFolder.of(run)
        if not folder.outcome.is_file():
            require_storage(folder.location)  # A step that could not write has left no cause.
            return _failed(folder.failure())
        outcome = Outcome.model_validate_json(folder.outcome.read_bytes())
    except UserError as error:
        return _failed(str(error))
    if outcome.failures:
        return outcome.headline() | _failed(str(failure_of(outcome.failures)))
    return outcome.headline() | {"status": "succeeded", "failure": None}


def _failed(cause: str) -> dict[str, Any]:
    return {"status": "failed", "failure": cause}


def _for_chat(name: str, ending: dict[str, Any]) -> str:
    """What Slack, Mattermost and their like show."""
    said = " ".join(filter(None, [ending.get("reason"), ending["failure"]]))
    text = html.escape(printable(said, in_lines=True), quote=False)
    return f"dfpn run for {name} {ending['status']}. {text}"


def _call(url: str, body: dict[str, Any]) -> None:
    try:
        request = urllib.request.Request(
            url, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        urllib.request.urlopen(request, timeout=_WEBHOOK_TIMEOUT_S).close()
    except (OSError, HTTPException, ValueError) as error:
        # The address is a secret, and some errors quote it.
        note(f"The webhook could not be called: {getattr(error, 'reason', type(error).__name__)}.")
