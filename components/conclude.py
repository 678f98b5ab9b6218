"""The graph's last step, and what runs after it however it ended."""

import json
import os
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import Any

from components import RUN_VARIABLE
from components.events import note
from components.handover import RunFolder, failure_of, last_success
from components.results import Outcome, Plan, Success
from components.workspace import Workspace
from dfpn_core.errors import UserError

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


def clean_up(name: str) -> None:
    """Stop the run's stray jobs, and tell the webhook how it ended."""
    run = os.environ[RUN_VARIABLE]
    try:
        stop_jobs(run)
    except UserError as error:
        note(f"This run's jobs could not be stopped, and will end by themselves. {error}")
    if url := os.environ.get("DFPN_WEBHOOK_URL"):
        _call(url, {"run": run, "name": name} | _ending(name))


def stop_jobs(run: str) -> None:
    if cluster := Workspace.from_environment().cluster:
        from components.cluster.jobs_api import JobsApi

        for job in JobsApi(cluster).stop_run(run):
            note(f"Stopped the job {job}.")


def _ending(name: str) -> dict[str, Any]:
    """`text` is what Slack, Mattermost and their like show."""
    ending: dict[str, Any] = {"status": "failed", "failure": "A step ended without a result."}
    with suppress(UserError):
        folder = RunFolder.of()
        if folder.failure.is_file():
            ending["failure"] = folder.failure.read_bytes().decode()
        if folder.outcome.is_file():
            outcome = Outcome.model_validate_json(folder.outcome.read_bytes())
            ending |= outcome.headline()
            if not outcome.failures:
                ending |= {"status": "succeeded", "failure": None}
    said = " ".join(filter(None, [ending.get("reason"), ending["failure"]]))
    escaped = said.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return ending | {"text": f"dfpn run for {name} {ending['status']}. {escaped}"}


def _call(url: str, body: dict[str, Any]) -> None:
    try:
        request = urllib.request.Request(
            url, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        urllib.request.urlopen(request, timeout=_WEBHOOK_TIMEOUT_S).close()
    except (OSError, HTTPException, ValueError) as error:
        # The address is a secret, and some errors quote it.
        note(f"The webhook could not be called: {getattr(error, 'reason', type(error).__name__)}.")
