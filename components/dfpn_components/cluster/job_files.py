"""What an executor and its job tell each other: a call, and an envelope in return."""

from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

import dfpn_components
from dfpn_components.cluster.executor import Job, Result
from dfpn_components.cluster.heartbeat import Heartbeat
from dfpn_components.envelope import Envelope, Failure
from dfpn_components.storage.workspace import Limits, Workspace
from dfpn_core.errors import ServiceError, UserError
from dfpn_core.hashing import content_name, source_hash
from dfpn_core.location import Location

JOB_PROGRAM = "dfpn_components.job"
# Ray reads some of these on import.
RAY_SETTINGS = {
    "RAY_DEDUP_LOGS": "0",  # Events travel in the log.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_FUNCTION_THREAD_TIMEOUT_S": "600",  # A stopped trial first saves its checkpoint.
}
_CALL, _RESULT, _ENVELOPE_MARK = "call.json", "result.json", "dfpn-envelope "


class Call(BaseModel):
    module: str
    function: str
    arguments: dict[str, Any]
    code: str
    storage: Location
    limits: Limits
    # Only for a job on its caller's machine.
    events: Path | None = None
    users_home: Path | None = None

    @classmethod
    def of(cls, job: Job[Any], workspace: Workspace, **local: Path | None) -> "Call":
        return cls(
            module=job.function.__module__,
            function=job.function.__name__,
            arguments=to_jsonable_python(job.arguments),
            code=code_version(),
            storage=workspace.storage,
            limits=workspace.limits,
            **local,
        )


def code_version() -> str:
    code = content_name([source_hash(), source_hash(Path(dfpn_components.__file__).parent)])
    return f"dfpn {version('dfpn')} ({code})"


class JobFiles(NamedTuple):
    folder: Location

    def leave(self, call: Call) -> None:
        (self.folder / _CALL).write(call.model_dump_json())

    def call(self, reader: str) -> Call:
        """Reading it proves that `reader`, a node of the job, has the step's storage and code."""
        try:
            call = Call.model_validate_json((self.folder / _CALL).read_bytes())
        except (FileNotFoundError, ServiceError) as error:
            kind = ServiceError if isinstance(error, ServiceError) else UserError
            raise kind(
                f"The cluster's {reader} cannot read {self.folder}. Give its nodes the same "
                f"storage as the steps, and AWS_* variables or a role for it. ({error})"
            ) from error
        if call.code != code_version():
            raise UserError(
                f"The cluster's {reader} runs {code_version()}, and this step {call.code}. Use one "
                "image for both, and delete Ray's pods after changing theirs."
            )
        return call

    def write_result(self, function: Callable[..., Result], result: Result) -> None:
        envelope = _envelope_of(function).model_construct(result=result)
        (self.folder / _RESULT).write(envelope.model_dump_json())

    def result(self, function: Callable[..., Result]) -> Result:
        content = (self.folder / _RESULT).read_bytes()
        return _envelope_of(function).model_validate_json(content).open()

    @staticmethod
    def log_failure(failure: Failure) -> None:
        """Not into storage, which may be what failed."""
        print(f"\n{_ENVELOPE_MARK}{Envelope[None](failure=failure).model_dump_json()}", flush=True)

    @staticmethod
    def failure_in(line: str) -> Failure | None:
        with suppress(ValidationError):
            return Envelope[None].model_validate_json(line.partition(_ENVELOPE_MARK)[2]).failure
        return None

    def watcher(self, limits: Limits) -> Heartbeat:
        """Of the step that still wants the job. Without it, the job frees its machines."""
        return Heartbeat(self.folder / "watched", limits.unwatched)


def _envelope_of(function: Callable[..., Result]) -> type[Envelope[Result]]:
    returned = get_type_hints(function, include_extras=True)["return"]
    return Envelope[returned]  # type: ignore[valid-type]
