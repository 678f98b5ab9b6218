"""What runs after the graph, however it ended."""

import html
import json
import os
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import Any

from dfpn_components.context import Context
from dfpn_components.envelope import Envelope, Failure
from dfpn_components.events import Events
from dfpn_components.pod import require_settings
from dfpn_components.results import Outcome
from dfpn_components.storage.pipeline_runs import RunFolder
from dfpn_core.errors import UserError
from dfpn_core.text import printable

_WEBHOOK_TIMEOUT_S = 20


def clean_up(context: Context, name: str, failure: Failure | None = None) -> None:
    """Tell the webhook how the run ended, and stop its stray jobs."""
    note = context.events.note
    if url := os.environ.get("DFPN_WEBHOOK_URL"):
        fields = _fields(Envelope(failure=failure) if failure else _ending(context))
        body = {"run": context.run, "name": name} | fields | {"text": _for_chat(name, fields)}
        _call(url, body, context.events)
    with suppress(UserError):  # `dfpn clean` will then wait for its age.
        RunFolder.of(context.workspace, context.run).ended.write("")
    try:
        for job in context.executor.stop_run():
            note(f"Stopped the job {job}.")
    except UserError as error:
        note(f"This run's jobs could not be stopped, and will end by themselves. {error}")


def _ending(context: Context) -> Envelope[Outcome]:
    try:
        require_settings(context.in_pod)
        return RunFolder.of(context.workspace, context.run).ending()
    except UserError as error:
        return Envelope(failure=Failure.of(error))


def _fields(ending: Envelope[Outcome]) -> dict[str, Any]:
    fields = ending.result.headline() if ending.result else {}
    if not (failure := ending.failure):
        return fields | {"status": "succeeded", "failure": None}
    return fields | {"status": "failed", "failure": failure.described}


def _for_chat(name: str, ending: dict[str, Any]) -> str:
    """What Slack, Mattermost and their like show."""
    said = " ".join(filter(None, [ending.get("reason"), ending["failure"]]))
    text = html.escape(printable(said, in_lines=True), quote=False)
    return f"dfpn run for {name} {ending['status']}. {text}"


def _call(url: str, body: dict[str, Any], events: Events) -> None:
    try:
        request = urllib.request.Request(
            url, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        urllib.request.urlopen(request, timeout=_WEBHOOK_TIMEOUT_S).close()
    except (OSError, HTTPException, ValueError) as error:
        # The address is a secret, and some errors quote it.
        reason = getattr(error, "reason", type(error).__name__)
        events.note(f"The webhook could not be called: {reason}.")
