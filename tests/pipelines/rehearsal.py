"""A compiled graph, run by kfp's local runner with each step as alone as in a pod.

A step gets an empty working folder and home, and only the variables that the graph asks for.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import yaml

from tests.servers import BIN


class Rehearsal:
    def __init__(self, graph, arguments, settings, folder):
        """`settings` stand for the ConfigMap and the Secrets."""
        self.folder = folder
        folder.mkdir()
        self._process = subprocess.Popen(
            [sys.executable, "-u", "-m", __name__, graph, json.dumps(arguments), folder],
            env=os.environ | {"SETTINGS": json.dumps(settings)},
            cwd=Path(__file__).parents[2],
            stdout=(folder / "log").open("w"),
            stderr=subprocess.STDOUT,
        )

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def step(self, name):
        processes = psutil.Process(self._process.pid).children(recursive=True)
        return next(p for p in processes if p.cmdline()[-1:] == [name] and "python" in p.name())

    def finish(self):
        assert self._process.wait(600) == 0, self.log[-6000:]
        return self


def _variables(pod, settings, run):
    variables = {one["name"]: run for one in pod["fieldPathAsEnv"]}
    for source in pod["configMapAsEnv"] + pod["secretAsEnv"]:
        names = [pair["envVar"] for pair in source["keyToEnv"]]
        variables |= {
            name: settings[name] for name in names if name in settings or not source.get("optional")
        }
    return variables


def _run(graph, arguments, folder):
    from kfp import components, local
    from kfp.local import subprocess_task_handler as handler

    _, platform = yaml.safe_load_all(graph.read_text())
    pods = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    settings, run = json.loads(os.environ["SETTINGS"]), handler.run_local_subprocess

    def run_alone(full_command, env_vars=None):
        work, home = (tempfile.mkdtemp(dir=folder) for _ in range(2))
        variables = _variables(
            pods[f"exec-{full_command[-1].replace('_', '-')}"], settings, folder.name
        )
        variables |= {"PATH": f"{BIN}:/usr/bin:/bin", "HOME": home, "PYTHONUNBUFFERED": "1"}
        return run(
            ["env", "-i", "-C", work, *(f"{k}={v}" for k, v in variables.items()), *full_command]
        )

    handler.run_local_subprocess = run_alone
    handler.replace_python_executable = lambda command, interpreter: command
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(folder / "artifacts"))
    components.load_component_from_file(str(graph))(**arguments)


if __name__ == "__main__":
    _run(Path(sys.argv[1]), json.loads(sys.argv[2]), Path(sys.argv[3]))
