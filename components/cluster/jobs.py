"""Heavy work as a job on the cluster, if there is one. A step that is retried finds it again."""

import math
import os
from collections.abc import Callable
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar, get_type_hints

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from components import RUN_VARIABLE
from components.claims import claiming
from components.cluster.request import MISTAKE_STATUS, REQUEST, RESULT, Request, code_version
from components.cluster.session import QUICK_AND_QUIET
from components.events import note
from components.workspace import JOB_VARIABLE, Workspace
from dfpn_core.errors import UserError
from dfpn_core.location import Location

if TYPE_CHECKING:
    from components.cluster.jobs_api import JobsApi

Result = TypeVar("Result")

_ATTEMPTS = 3
_PASSED_ON = "DFPN_STORAGE", "DFPN_UNWATCHED_MINUTES"  # No keys: the nodes have their own.


class JobError(Exception):
    """A job's attempts are spent."""


def heavy(
    function: Callable[..., Result], key: str, within_s: float = math.inf, /, **arguments: Any
) -> Result:
    """Call `function` here, or on the cluster. Calls with one `key` must be the same work.

    A job that takes longer than `within_s` is given up, even if it is only waiting its turn.
    """
    workspace = Workspace.from_environment()
    if not workspace.cluster:
        return function(**arguments)
    from components.cluster.jobs_api import JobsApi

    api = JobsApi(workspace.cluster)
    with claiming(folder := workspace.storage / "jobs" / f"dfpn-{key}"):
        return _as_job(function, arguments, api, folder, within_s)


def _as_job(
    function: Callable[..., Result],
    arguments: dict[str, Any],
    api: "JobsApi",
    folder: Location,
    within_s: float,
) -> Result:
    name = folder.name
    environment = {key: os.environ[key] for key in _PASSED_ON if key in os.environ}
    environment |= {**QUICK_AND_QUIET, JOB_VARIABLE: str(folder)}
    for attempt in count(1):
        if job := api.live(name):
            note(f"Attaching to the running job {job}.")
        else:
            call = {"module": function.__module__, "function": function.__name__}
            request = Request(**call, arguments=to_jsonable_python(arguments), code=code_version())
            (folder / REQUEST).write(request.model_dump_json())
            job = api.submit(name, environment, os.environ.get(RUN_VARIABLE, ""))
            note(f"Submitted the job {job}.")
        ending = api.follow(job, folder, within_s)
        if ending.succeeded:
            break
        if ending.status == MISTAKE_STATUS and ending.mistake:
            raise UserError(ending.mistake)
        if attempt == _ATTEMPTS:
            raise JobError(f"The job {job} failed, as did those before it. {ending.explanation}")
        note(
            f"The job {job} failed, and the next goes on from its checkpoint. {ending.explanation}"
        )
    result: Result = TypeAdapter(get_type_hints(function)["return"]).validate_json(
        (folder / RESULT).read_bytes()
    )
    return result
