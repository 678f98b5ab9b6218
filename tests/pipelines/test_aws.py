"""Under an IAM web identity, with a bucket in another region than AWS_REGION."""

import json
import os
import subprocess
import sys
import uuid

import pytest
import yaml

from dfpn.graph.pods import Placement, Pods
from dfpn.graph.retrain import compile_pipeline
from dfpn_components.cluster.job_files import JOB_PROGRAM, Call, code_version
from dfpn_components.storage.workspace import Limits
from tests import aws as mock
from tests.servers import BIN

pytestmark = pytest.mark.slow
STORAGE, FLIGHTS = f"s3://{mock.BUCKET}/pipeline", f"s3://{mock.BUCKET}/flights"


@pytest.fixture(scope="module")
def aws(scenes, tmp_path_factory):
    with mock.aws(tmp_path_factory.mktemp("aws")) as aws:
        for file in filter(os.path.isfile, scenes.rglob("*")):
            key = f"flights/{file.relative_to(scenes)}"
            aws.client.put_object(Bucket=mock.BUCKET, Key=key, Body=file.read_bytes())
        yield aws


def status_of(aws, command, last_words, **variables):
    """Fails unless the command exits within 10 s of saying its `last_words`."""
    variables |= {
        "DFPN_STORAGE": f"{STORAGE}/{uuid.uuid4().hex}",
        "PATH": f"{BIN}:{os.environ['PATH']}",
    }
    with subprocess.Popen(
        [*aws.prefix, "timeout", "--signal=KILL", "60", *command],
        env=os.environ | aws.environment | variables | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        said = ""
        while last_words not in said and (line := process.stdout.readline()):
            said += line
        assert last_words in said
        return process.wait(10)


@pytest.mark.parametrize(
    ("source", "last_words", "status"),
    [(FLIGHTS, "Wrote executor output file", 0), (f"{FLIGHTS}-mistyped", "UserError: ", 1)],
)
def test_a_compiled_step_exits(aws, tmp_path, source, last_words, status):
    compile_pipeline(tmp_path / "graph.yaml", Placement(Pods()))
    spec = next(yaml.safe_load_all((tmp_path / "graph.yaml").read_text()))
    step = spec["deploymentSpec"]["executors"]["exec-ingest"]["container"]
    dataset = {"type": {"schemaTitle": "system.Dataset"}, "uri": str(tmp_path / "dataset")}
    given = {
        "inputs": {"parameterValues": {"sources": [source], "reading": "{}"}},
        "outputs": {
            "artifacts": {"dataset": {"artifacts": [dataset]}},
            "outputFile": str(tmp_path / "executor_output.json"),
        },
    }
    command = [part.replace("{{$}}", json.dumps(given)) for part in step["command"] + step["args"]]
    assert (
        status_of(
            aws,
            command,
            last_words,
        )
        == status
    )
    if not status:
        assert (
            json.loads((tmp_path / "dataset").read_text())["result"]["splits"]["train"]["images"]
            == 24
        )


JOB = """
from dfpn_components.cluster.machines import Machines
from dfpn_core.errors import UserError
from dfpn_core.location import Location

def count(machines: Machines, source: Location) -> int:
    if not (files := source.stamps(recursive=True)):
        raise UserError("It is empty.")
    machines.events.progress("count")(len(files), len(files))
    return len(files)
"""


@pytest.mark.parametrize(
    ("source", "last_words", "status"),
    [(FLIGHTS, '"done":104', 0), (f"{FLIGHTS}-mistyped", '"mistake"', 1)],
)
def test_a_jobs_driver_exits(aws, tmp_path, source, last_words, status):
    (tmp_path / "own_job.py").write_text(JOB)
    work = {"module": "own_job", "function": "count", "arguments": {"source": source}}
    call = Call(**work, code=code_version(), storage=STORAGE, limits=Limits.from_environment())
    aws.client.put_object(Bucket=mock.BUCKET, Key="job/call.json", Body=call.model_dump_json())
    command = sys.executable, "-m", JOB_PROGRAM, f"s3://{mock.BUCKET}/job"
    assert status_of(aws, command, last_words, PYTHONPATH=str(tmp_path)) == status


@pytest.mark.parametrize(
    "failure",
    [
        "(storage / 'absent').read_bytes()",
        "with (storage / 'never-written').writing(): pass",
        "with (storage / 'file').reading() as stream: raise KeyboardInterrupt",
    ],
)
def test_a_traceback_does_not_keep_a_process_alive(aws, failure):
    program = f"""
from dfpn_core.location import Location
storage = Location({STORAGE!r})
(storage / 'file').write('text')
{failure}
"""
    assert status_of(aws, [sys.executable, "-c", program], "Traceback") in (1, -2, 130)


def test_only_the_first_writer_wins_in_another_region(aws):
    program = f"""
from dfpn_components.storage.s3 import Location, put_if_absent
print([put_if_absent(Location({STORAGE!r}) / 'entry', text) for text in 'ab'])
"""
    assert status_of(aws, [sys.executable, "-c", program], "[True, False]") == 0
