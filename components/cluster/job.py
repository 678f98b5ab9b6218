"""The program of a Ray job: it makes the call that a step has left for it in storage."""

import importlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pydantic import validate_call
from pydantic_core import to_json

from components.cluster import kuberay
from components.cluster.lease import Sign, UnwatchedError, lease_of
from components.cluster.request import MISTAKE_STATUS, RESULT, own_request
from components.events import Event, emit
from components.workspace import JOB_VARIABLE
from dfpn_core.errors import ServiceError, UserError
from dfpn_core.location import Location

_OBSTACLE_GAP_S = 15


def main() -> None:
    folder = Location(os.environ[JOB_VARIABLE])
    try:
        request = own_request("head")
        function = getattr(importlib.import_module(request.module), request.function)
        with _beside(_end_when_abandoned, lease_of(folder)), _beside(_tell_obstacles):
            result = validate_call(function)(**request.arguments)
        (folder / RESULT).write(to_json(result))
    except (ServiceError, UnwatchedError) as error:
        sys.exit(_message(error))
    except UserError as error:
        emit(Event(kind="mistake", text=_message(error)))
        sys.exit(MISTAKE_STATUS)


def _message(error: Exception) -> str:
    """Ray wraps a worker's error in one of the same type, whose text is a traceback."""
    return str(getattr(error, "cause", error))


@contextmanager
def _beside(watch: Callable[..., None], *arguments: object) -> Iterator[None]:
    """Run `watch` on a thread. It is given an event that is set when the block ends."""
    ended = threading.Event()
    threading.Thread(target=watch, args=(ended, *arguments)).start()
    try:
        yield
    finally:
        ended.set()


def _end_when_abandoned(ended: threading.Event, lease: Sign) -> None:
    """Training stops by itself after one limit, with a checkpoint. This ends all other work."""
    while not ended.wait(1):
        if lease.silence_s() >= 3 * lease.limit_s:
            print("No step has watched this job for a while, so it ends.", flush=True)
            os._exit(1)


def _tell_obstacles(ended: threading.Event) -> None:
    told = None
    while not ended.wait(_OBSTACLE_GAP_S):
        if (obstacle := kuberay.obstacle()) != told:
            emit(Event(kind="obstacle", text=(told := obstacle) or ""))


if __name__ == "__main__":
    main()
