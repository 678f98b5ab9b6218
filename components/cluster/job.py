"""The program of a Ray job: it makes the call that a step has left for it in storage."""

import importlib
import os
import sys
import threading
import time
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, validate_call
from pydantic_core import to_json

from components.cluster.lease import Sign, UnwatchedError, lease_of
from components.events import Event, emit
from components.workspace import JOB_VARIABLE
from dfpn_core.errors import ServiceError, UserError
from dfpn_core.hashing import source_hash
from dfpn_core.location import Location

REQUEST, RESULT = "request.json", "result.json"
MISTAKE_STATUS = 2


class Request(BaseModel):
    module: str
    function: str
    arguments: dict[str, Any]
    code: str


def code_version() -> str:
    return f"dfpn {version('dfpn')} ({source_hash()})"


def main() -> None:
    folder = Location(os.environ[JOB_VARIABLE])
    threading.Thread(target=_end_when_abandoned, args=[lease_of(folder)], daemon=True).start()
    try:
        request = _read(folder)
        function = getattr(importlib.import_module(request.module), request.function)
        (folder / RESULT).write(to_json(validate_call(function)(**request.arguments)))
    except (ServiceError, UnwatchedError) as error:
        sys.exit(str(error))
    except UserError as error:
        emit(Event(kind="mistake", text=str(error)))
        sys.exit(MISTAKE_STATUS)


def _read(folder: Location) -> Request:
    try:
        request = Request.model_validate_json((folder / REQUEST).read_bytes())
    except (FileNotFoundError, ServiceError) as error:
        raise UserError(
            f"The cluster cannot read {folder}. Give its nodes the same storage and the same "
            f"AWS_* variables as the steps. ({error})"
        ) from error
    if request.code != code_version():
        raise UserError(
            f"The cluster runs {code_version()}, and this step {request.code}. "
            "Use one image for both."
        )
    return request


def _end_when_abandoned(lease: Sign) -> None:
    """Training stops by itself after one limit, with a checkpoint. This ends all other work."""
    while lease.silence_s() < 3 * lease.limit_s:
        time.sleep(1)
    print("No step has watched this job for a while, so it ends.", flush=True)
    os._exit(1)


if __name__ == "__main__":
    main()
