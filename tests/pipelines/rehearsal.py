"""A compiled graph, walked by kfp's local runner, with each step as alone as in a pod.

A step gets an empty working folder and home, and only the variables that the graph asks for.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import psutil
import yaml

from dfpn.graph.kfp_internals import correct_local_runner
from tests.servers import BIN


def step_of(command):
    return dict(pairwise(command)).get("--function_to_execute")


class Rehearsal:
    def __init__(self, graph, arguments, settings, folder, program=__name__):
        """`settings` are for the `program`; this one's stand for the ConfigMap and the Secrets."""
        self.folder = folder
        folder.mkdir()
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-m", program, graph, json.dumps(arguments), folder],
            env=os.environ | {"SETTINGS": json.dumps(settings)},
            cwd=Path(__file__).parents[2],
            stdout=(folder / "log").open("w"),
            stderr=subprocess.STDOUT,
        )

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def has_ended(self):
        return self._process.poll() is not None

    def step(self, name):
        processes = psutil.Process(self._process.pid).children(recursive=True)
        return next(p for p in processes if "python" in p.name() and step_of(p.cmdline()) == name)

    def finish(self, succeeds=True):
        try:
            assert (self._process.wait(1500) == 0) == succeeds, self.log[-6000:]
        finally:
            self._process.kill()
        return self


def walk(launch, longest_backoff_s=math.inf):
    """A rehearsal's program. `launch` runs a step, and returns its exit status.

    It is given the command, the step's container and pod as compiled, the settings and the folder.
    """
    from kfp import components, local
    from kfp.local import subprocess_task_handler as handler
    from kfp.local.orchestrator import task_executor

    graph, arguments, folder = Path(sys.argv[1]), json.loads(sys.argv[2]), Path(sys.argv[3])
    spec, platform = yaml.safe_load_all(graph.read_text())

    def run_step(full_command, env_vars=None):
        name = f"exec-{step_of(full_command).replace('_', '-')}"
        container = spec["deploymentSpec"]["executors"][name]["container"]
        pod = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"][name]
        return launch(full_command, container, pod, json.loads(os.environ["SETTINGS"]), folder)

    correct_local_runner()
    handler.run_local_subprocess = run_step
    task_executor.time = SimpleNamespace(
        sleep=lambda backoff: time.sleep(min(backoff, longest_backoff_s))
    )
    handler.replace_python_executable = lambda command, interpreter: command
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(folder / "artifacts"))
    components.load_component_from_file(str(graph))(**arguments)


def _alone(command, _, pod, settings, folder):
    work, home = (tempfile.mkdtemp(dir=folder) for _ in range(2))
    variables = {one["name"]: folder.name for one in pod["fieldPathAsEnv"]}
    for source in pod["configMapAsEnv"] + pod["secretAsEnv"]:
        for pair in source["keyToEnv"]:
            key = pair.get("configMapKey") or pair["secretKey"]
            if value := settings.get(key) or settings.get(pair["envVar"]):
                variables[pair["envVar"]] = value
    variables |= {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": home, "PYTHONUNBUFFERED": "1"}
    return subprocess.run(command, cwd=work, env=variables).returncode


if __name__ == "__main__":
    walk(_alone, longest_backoff_s=1)
