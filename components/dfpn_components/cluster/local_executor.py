"""Jobs on this machine.

One that needs Ray gets a process of its own. Ray reads its settings on import, takes over signals
and puts the working folder on its workers' path, and the caller may have a Ray of their own.
"""

import os
import secrets
import site
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from dfpn_components.cluster.executor import Job, Result
from dfpn_components.cluster.job_files import JOB_PROGRAM, RAY_SETTINGS, Call, JobFiles
from dfpn_components.cluster.machines import ThisMachine
from dfpn_components.cluster.processes import child_group
from dfpn_components.events import Events
from dfpn_components.storage.scratch import scratch_folder, scratch_variables
from dfpn_components.storage.workspace import Workspace
from dfpn_core.errors import RunError
from dfpn_core.location import Location

_LAST_LINES = 40
# A Ray on loopback that contacts no other host.
_PRIVATE = {
    # Without this, Ray looks for a route to a public host and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_worker_niceness": "0",  # At Ray's 15, workers starve on a busy machine.
    "RAY_AUTH_MODE": "token",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


@dataclass(frozen=True)
class LocalExecutor:
    workspace: Workspace
    events: Events
    cluster = None

    def run_job(self, job: Job[Result]) -> Result:
        if not job.needs_ray:
            return job.function(ThisMachine(self.workspace, self.events), **job.arguments)
        with scratch_folder() as scratch, tempfile.TemporaryDirectory(dir=scratch) as folder:
            return self._in_child(job, Path(folder), scratch)

    def share(self, weights: Path) -> Location:
        return Location.of(weights)

    def require_room(self, workers: int) -> None:
        if workers > 1:  # One always fits, and asking takes seconds.
            ThisMachine(self.workspace, self.events).shape(workers)

    def stop_run(self) -> list[str]:
        return []

    def _in_child(self, job: Job[Result], folder: Path, scratch: Path) -> Result:
        files, log = JobFiles(Location.of(folder)), folder / "log"
        files.leave(Call.of(job, self.workspace, events=self.events.file, users_home=Path.home()))
        # Ray asks three clouds' metadata services where it is, unless its home has this file.
        (folder / "ray_bootstrap_config.yaml").write_text("{}")
        variables = {**RAY_SETTINGS, **_PRIVATE, **scratch_variables(scratch)}
        variables |= {
            "HOME": str(folder),
            "PYTHONUSERBASE": site.getuserbase(),
            "DFPN_HOME": str(self.workspace.home),
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        if paths := os.environ.get("PYTHONPATH"):
            variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, paths.split(os.pathsep)))
        with child_group([JOB_PROGRAM, str(folder)], variables, log, cwd=folder) as child:
            if (status := child.wait()) == 0:
                return files.result(job.function)
        lines = log.read_text(errors="replace").splitlines()[-_LAST_LINES:]
        failure = next(filter(None, map(files.failure_in, lines)), None)
        if failure and failure.kind != "crash":
            raise failure.error()
        raise RunError("\n".join([f"The work ended with status {status}, after:", *lines]))
