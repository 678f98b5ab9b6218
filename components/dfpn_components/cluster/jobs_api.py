"""Ray's Jobs API: submitting a job, following it within the limits, and stopping it."""

import asyncio
import logging
import queue
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import ValidationError
from ray.exceptions import AuthenticationError
from ray.job_submission import JobStatus, JobSubmissionClient

from dfpn_components.cluster.heartbeat import Heartbeat
from dfpn_components.cluster.job_files import JobFiles
from dfpn_components.cluster.ray_internals import jobs_client
from dfpn_components.envelope import Failure
from dfpn_components.events import LOG_MARK, Event, Events
from dfpn_components.storage.workspace import Limits
from dfpn_core.errors import ServiceError, UserError

_POLL_S, _REQUEST_S, _LAST_LINES = 0.5, 60, 6
_OUTAGE_S = 600  # A new head may need a new node, and the image on it.
_COLOURS = re.compile("\x1b\\[[0-9;]*m")


class JobsApi:
    def __init__(self, address: str, events: Events, limits: Limits) -> None:
        self._address, self._events, self._limits = address, events, limits
        logging.getLogger(JobSubmissionClient.__module__).setLevel(logging.WARNING)
        with self._reached():
            self._client: JobSubmissionClient = jobs_client(address, _REQUEST_S)

    def live(self, name: str) -> str | None:
        """The attempt of that name that is still going."""
        return next(
            (job.submission_id for job in self._live() if job.metadata["name"] == name), None
        )

    def submit(self, name: str, command: str, environment: dict[str, str], run: str) -> str:
        attempt = 1 + max(
            (int(job.metadata["attempt"]) for job in self._ours() if job.metadata["name"] == name),
            default=0,
        )
        try:
            with self._reached():
                return self._client.submit_job(
                    entrypoint=command,
                    submission_id=f"{name}-{attempt}",
                    runtime_env={"env_vars": environment},
                    metadata={"name": name, "attempt": str(attempt), "dfpn_run": run},
                )
        except ServiceError:
            if job := self.live(name):  # Another step was quicker.
                return job
            raise

    def follow(self, job: str, files: JobFiles, within_s: float) -> Failure | None:
        """Relay its log until it ends. Ctrl-C stops it; a killed step leaves it for the retry."""
        try:
            return self._follow(job, files, _Log(self._client, job, self._events), within_s)
        except ServiceError:  # The job may be well, and a retry can attach to it.
            raise
        except (KeyboardInterrupt, SystemExit, UserError):
            with suppress(ServiceError):
                self.stop(job)
            raise

    def stop_run(self, run: str) -> list[str]:
        jobs = [job.submission_id for job in self._live() if job.metadata["dfpn_run"] == run]
        for job in jobs:
            self.stop(job)
        return jobs

    def _follow(self, job: str, files: JobFiles, log: "_Log", within_s: float) -> Failure | None:
        limits, watcher = self._limits, files.watcher(self._limits)
        began = answered = time.monotonic()
        # Of any of our jobs: while another has the machines, this one is only waiting its turn.
        progress = Heartbeat(files.folder.parent / "progress", min(limits.waiting, limits.stalled))
        while True:
            watcher.beat()
            if log.relay():
                progress.beat()
            try:
                jobs = {one.submission_id: one for one in self._ours()}
            except ServiceError:
                if time.monotonic() - answered > min(_OUTAGE_S, limits.waiting, within_s):
                    raise
                continue
            answered = time.monotonic()
            if not (info := jobs.get(job)):
                return Failure(failure="The cluster has restarted.")
            if info.status.is_terminal():
                log.finish()
                if info.status == JobStatus.SUCCEEDED:
                    return None
                last_words = [f"Its status was {info.driver_exit_code}, after:", *log.last_lines]
                return log.failure or Failure(failure="\n".join(last_words))
            if answered - began > within_s:
                raise log.no_resources(within_s, "They may all be busy, or unable to start.")
            if not log.has_begun and progress.silence_s() > limits.waiting:
                raise log.no_resources(
                    limits.waiting,
                    "Check that the cluster's workers and its autoscaler can run, or raise "
                    "DFPN_WAIT_MINUTES.",
                )
            if log.has_begun and min(progress.silence_s(), log.silence_s()) > limits.stalled:
                self.stop(job)
                minutes = limits.stalled / 60
                return Failure(failure=f"It made no progress in {minutes:g} minutes.")

    def stop(self, job: str) -> None:
        with self._reached():
            self._client.stop_job(job)
            while not self._client.get_job_status(job).is_terminal():
                time.sleep(_POLL_S)

    def _ours(self) -> list[Any]:
        with self._reached():
            return [job for job in self._client.list_jobs() if "dfpn_run" in (job.metadata or {})]

    def _live(self) -> list[Any]:
        return [job for job in self._ours() if not job.status.is_terminal()]

    @contextmanager
    def _reached(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, AuthenticationError) as error:
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            raise ServiceError(
                f"Cannot use the Ray cluster at {self._address}: {reason}. Check RAY_ADDRESS, and "
                "that RAY_AUTH_MODE=token and RAY_AUTH_TOKEN are the cluster's."
            ) from error


class _Log:
    """A job's log as it grows: events are emitted again, and other lines go to this step's log."""

    def __init__(self, client: JobSubmissionClient, job: str, events: Events) -> None:
        self._client, self._job, self._events = client, job, events
        self._chunks: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._received, self._unfinished = 0, ""
        self._tail = threading.Thread()
        self._progressed, self._obstacle = 0.0, ""
        self.failure: Failure | None = None
        self.last_lines: deque[str] = deque(maxlen=_LAST_LINES)

    @property
    def has_begun(self) -> bool:
        return bool(self._progressed)

    def silence_s(self) -> float:
        return time.monotonic() - self._progressed

    def no_resources(self, seconds: float, guess: str) -> UserError:
        cause = self._obstacle or guess
        return UserError(
            f"The job {self._job} got no resources in {seconds / 60:g} minutes. {cause}"
        )

    def relay(self) -> bool:
        """Takes about one poll's time, and says whether there was progress."""
        before = self._progressed
        if not self._tail.is_alive():  # Not yet, or the connection broke.
            self._tail = threading.Thread(target=lambda: asyncio.run(self._receive()), daemon=True)
            self._tail.start()
        time.sleep(_POLL_S)
        self._drain()
        return self._progressed != before

    def finish(self) -> None:
        self._tail.join(10)
        self._drain()

    async def _receive(self) -> None:
        seen = 0
        with suppress(Exception):  # Whether the cluster is there is for the poll to find out.
            async for chunk in self._client.tail_job_logs(self._job):
                self._chunks.put(chunk[max(0, self._received - seen) :])
                seen += len(chunk)
                self._received = max(self._received, seen)

    def _drain(self) -> None:
        while not self._chunks.empty():
            *lines, self._unfinished = (self._unfinished + self._chunks.get()).split("\n")
            for line in lines:
                self._take(line)

    def _take(self, line: str) -> None:
        if failure := JobFiles.failure_in(line):
            self.failure = failure
            return
        try:
            event = Event.model_validate_json(line.partition(LOG_MARK)[2])
        except ValidationError:
            self.last_lines.append(_COLOURS.sub("", line))
            if not self._events.is_watched:
                print(line, flush=True)
            return
        if event.kind == "obstacle":
            self._obstacle = event.text
            if event.text:
                self._events.note(event.text)
        else:
            self._progressed = time.monotonic() if event.kind == "progress" else self._progressed
            self._events.emit(event)
