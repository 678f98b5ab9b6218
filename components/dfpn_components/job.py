"""The entry point of a job: it makes the call that an executor has left for it in a folder."""

import importlib
import sys
import traceback

from dfpn_components.calls import typed_arguments
from dfpn_components.cluster.job_files import JobFiles
from dfpn_components.cluster.machines import Machines, ThisMachine
from dfpn_components.cluster.nodes import ClusterNodes
from dfpn_components.envelope import Failure
from dfpn_components.events import Events
from dfpn_components.storage.workspace import Workspace
from dfpn_core.allocator import collect_rarely
from dfpn_core.location import Location


def main(files: JobFiles) -> None:
    try:
        call = files.call("head")
        workspace = Workspace.from_environment(call.storage, call.limits)
        machines: Machines
        if call.users_home:
            machines = ThisMachine(workspace, Events(call.events), call.users_home)
        else:
            machines = ClusterNodes(workspace, Events(), files)
        function = getattr(importlib.import_module(call.module), call.function)
        with machines.supervised():
            result = function(machines, **typed_arguments(function, call.arguments))
        files.write_result(function, result)
    except Exception as error:
        if (failure := Failure.of(error)).kind == "crash":
            traceback.print_exc()
        files.log_failure(failure)
        sys.exit(1)


if __name__ == "__main__":
    collect_rarely()
    main(JobFiles(Location(sys.argv[1])))
