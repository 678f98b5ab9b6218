"""The call that a step leaves in storage for a job."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import components
from components.workspace import JOB_VARIABLE
from dfpn_core.errors import ServiceError, UserError
from dfpn_core.hashing import content_name, source_hash
from dfpn_core.location import Location

REQUEST, RESULT = "request.json", "result.json"
MISTAKE_STATUS = 2


class Request(BaseModel):
    module: str
    function: str
    arguments: dict[str, Any]
    code: str


def code_version() -> str:
    code = content_name([source_hash(), source_hash(Path(components.__file__).parent)])
    return f"dfpn {version('dfpn')} ({code})"


def own_request(reader: str) -> Request:
    """Reading it proves that `reader`, a node of the job, has the step's storage and code."""
    folder = Location(os.environ[JOB_VARIABLE])
    try:
        request = Request.model_validate_json((folder / REQUEST).read_bytes())
    except (FileNotFoundError, ServiceError) as error:
        kind = ServiceError if isinstance(error, ServiceError) else UserError
        raise kind(
            f"The cluster's {reader} cannot read {folder}. Give its nodes the same storage as the "
            f"steps, and AWS_* variables or a role for it. ({error})"
        ) from error
    if request.code != code_version():
        raise UserError(
            f"The cluster's {reader} runs {code_version()}, and this step {request.code}. Use one "
            "image for both, and delete Ray's pods after changing theirs."
        )
    return request
