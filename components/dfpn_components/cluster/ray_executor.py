"""Jobs on a Ray cluster. A step that is retried finds its job again."""

import shlex
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from dfpn_components.cluster.executor import Job, Result
from dfpn_components.cluster.job_files import JOB_PROGRAM, RAY_SETTINGS, Call, JobFiles
from dfpn_components.events import Events
from dfpn_components.storage.claims import claiming
from dfpn_components.storage.workspace import Workspace
from dfpn_core.errors import RunError, UserError
from dfpn_core.hashing import content_name, file_hash
from dfpn_core.location import Location
from dfpn_core.models.folder import FILES

if TYPE_CHECKING:
    from dfpn_components.cluster.jobs_api import JobsApi

_ATTEMPTS = 3


@dataclass(frozen=True)
class RayExecutor:
    workspace: Workspace
    events: Events
    cluster: str
    run: str

    def __post_init__(self) -> None:
        if not self.workspace.is_shared:
            raise UserError(
                "RAY_ADDRESS names a cluster, whose workers could not read this machine's storage. "
                "Set DFPN_STORAGE to s3://BUCKET/PREFIX, or to file:///FOLDER if every node mounts "
                "that folder; or unset RAY_ADDRESS to work here."
            )
        if not self.cluster.startswith(("http://", "https://")):
            raise UserError("RAY_ADDRESS must be the cluster's Jobs API, such as http://HEAD:8265.")

    def run_job(self, job: Job[Result]) -> Result:
        api, files = self._connect(), JobFiles(self.workspace.jobs / f"dfpn-{job.key}")
        with claiming(self.workspace, self.events, files.folder):
            for attempt in count(1):
                name = self._attach_or_submit(api, job, files)
                if not (failure := api.follow(name, files, job.within_s)):
                    break
                if failure.kind == "mistake":
                    raise failure.error()
                if attempt == _ATTEMPTS:
                    raise RunError(
                        f"The job {name} failed, as did those before it. {failure.failure}"
                    )
                self.events.note(
                    f"The job {name} failed, and the next goes on from its checkpoint. "
                    f"{failure.failure}"
                )
            return files.result(job.function)

    def share(self, weights: Path) -> Location:
        files = [weights / name for name in FILES] if weights.is_dir() else [weights]
        folder = self.workspace.weights / content_name(map(file_hash, files))
        for file in files:
            copy = folder / file.name
            if not copy.is_file() or file_hash(self.workspace.fetch(copy)) != file_hash(file):
                copy.copy_from(file)
        return folder if weights.is_dir() else folder / weights.name

    def require_room(self, workers: int) -> None:
        """Only a job can tell the cluster's size."""
        self._connect()

    def stop_run(self) -> list[str]:
        return self._connect().stop_run(self.run)

    def _connect(self) -> "JobsApi":
        from dfpn_components.cluster.jobs_api import JobsApi  # It imports Ray.

        return JobsApi(self.cluster, self.events, self.workspace.limits)

    def _attach_or_submit(self, api: "JobsApi", job: Job[Result], files: JobFiles) -> str:
        if name := api.live(files.folder.name):
            self.events.note(f"Attaching to the running job {name}.")
            return name
        files.leave(Call.of(job, self.workspace))
        command = shlex.join(["python", "-P", "-u", "-m", JOB_PROGRAM, str(files.folder)])
        name = api.submit(files.folder.name, command, RAY_SETTINGS, self.run)
        self.events.note(f"Submitted the job {name}.")
        return name
