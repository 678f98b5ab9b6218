"""The entry point of a step of the graph: artifacts in, one call, and an artifact out."""

import os
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from dfpn_components import EVENTS_VARIABLE, RUN_VARIABLE
from dfpn_components.artifacts import Artifact, envelope_in, fill
from dfpn_components.calls import typed_arguments
from dfpn_components.context import Context
from dfpn_components.envelope import Envelope, Failure
from dfpn_components.events import Events
from dfpn_components.pod import require_settings
from dfpn_components.request import Request
from dfpn_components.storage.pipeline_runs import RunFolder
from dfpn_core.allocator import collect_rarely
from dfpn_core.errors import UserError
from dfpn_core.hashing import content_name
from dfpn_core.recipes import recipe_name

Result = TypeVar("Result", bound=BaseModel | None)

_KILLED = "The step was stopped, ran out of memory or time, or lost its storage."

collect_rarely()  # A component imports this before its step.


def step_context() -> Context:
    """A pod is told its run. The local runner also names a file for events."""
    run, events = os.environ.get(RUN_VARIABLE), os.environ.get(EVENTS_VARIABLE)
    if not run:  # A component that was run by other means.
        return Context()
    return Context(Events(Path(events) if events else None), run, in_pod=not events)


def run_step(
    step: Callable[..., Result],
    output: Artifact | None = None,
    inputs: dict[str, Artifact | list[Artifact]] | None = None,
    *,
    keep_going: bool = False,
    **parameters: Any,
) -> Envelope[Result]:
    """Call `step` with what the `inputs` hold, and put what comes of it into `output`.

    With `keep_going`, that may be its recipe's failure, which passes through the next steps.
    """
    context, inputs = step_context(), inputs or {}
    require_settings(context.in_pod)
    folder, name = RunFolder.of(context.workspace, context.run), step.__name__
    identity = [name, _uris(inputs), parameters]  # A retry's is the same.
    record = folder.unfinished / content_name(identity)
    try:
        record.write(Failure(failure=_KILLED, step=name).model_dump_json())
        with context.claiming(folder.location):
            envelope = _call(context, step, inputs, parameters, keep_going)
        if output:
            fill(output, envelope)
        record.remove()
    except Exception as error:
        with suppress(UserError):  # Storage may be what failed.
            record.write(Failure.of(error).model_copy(update={"step": name}).model_dump_json())
        raise
    return envelope


def request_of(**fields: Any) -> dict[str, Any]:
    """Those of a component's arguments that are a `Request`'s, and were given."""
    return {k: v for k, v in fields.items() if k in Request.model_fields and v is not None}


def _call(
    context: Context,
    step: Callable[..., Result],
    inputs: dict[str, Artifact | list[Artifact]],
    parameters: dict[str, Any],
    keep_going: bool,
) -> Envelope[Result]:
    arguments = dict(parameters)
    for name, given in inputs.items():
        if isinstance(given, list):
            arguments[name] = [envelope_in(one).model_dump() for one in given]
        elif (envelope := envelope_in(given)).failure:
            return envelope
        else:
            arguments[name] = envelope.result
    try:
        return Envelope(result=step(context, **typed_arguments(step, arguments)))
    except Exception as error:
        # A service may be back for the step's retry.
        if not keep_going or (failure := Failure.of(error)).kind == "service":
            raise
        traceback.print_exc()
        failure.recipe = recipe_name(parameters["recipe"])
        return Envelope(failure=failure)


def _uris(inputs: dict[str, Artifact | list[Artifact]]) -> list[str]:
    return [a.uri for one in inputs.values() for a in (one if isinstance(one, list) else [one])]
