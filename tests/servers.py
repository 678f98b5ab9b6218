"""Real servers for the tests, each on an address of this network namespace."""

import json
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import boto3
import pytest

BIN = Path(sys.executable).parent
TOOLS = Path(__file__).parent.parent / ".tools/bin"


def tool(name):
    return shutil.which(name, path=f"{TOOLS}:{os.environ['PATH']}") or pytest.skip(
        f"needs {name}, which `make tools` installs"
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return result


def answers(url, certificate=None):
    trust = certificate and ssl.create_default_context(cafile=certificate)
    with suppress(OSError):
        return urllib.request.urlopen(url, timeout=5, context=trust).status == 200


class Server:
    """A process group of our own, with its output in a file."""

    def __init__(self, command, is_up, environment=None, seconds=120, **options):
        self.process, self._seconds = None, seconds
        self._start = lambda: subprocess.Popen(
            list(map(str, command)),
            env=os.environ | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **options,
        )
        self.log, self._is_up = tempfile.NamedTemporaryFile(suffix=".log"), is_up  # noqa: SIM115

    def start(self):
        self.process = self._start()
        wait_until(lambda: self.process.poll() is not None or self._is_up(), self._seconds)
        assert self.process.poll() is None, Path(self.log.name).read_text()
        return self

    def kill(self):
        if self.process:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


class Minio(Server):
    def __init__(self, folder, host="127.0.0.1"):
        address, secret = f"{host}:{free_port()}", f"s3-secret-{uuid.uuid4().hex}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": secret,
        }
        (folder / "dfpn").mkdir(parents=True)  # As in the manifests, this makes the bucket.
        settings = {
            "ROOT_USER": "tester",
            "ROOT_PASSWORD": secret,
            "UPDATE": "off",
            "BROWSER": "off",
        }
        super().__init__(
            [
                tool("minio"),
                "server",
                folder,
                "--address",
                address,
                "--certs-dir",
                folder / ".certs",
            ],
            lambda: answers(f"http://{address}/minio/health/cluster"),
            {f"MINIO_{name}": value for name, value in settings.items()},
        )
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=f"http://{address}",
            aws_access_key_id="tester",
            aws_secret_access_key=secret,
        )

    def upload(self, folder, prefix=None):
        """Returns the folder's address."""
        prefix = prefix or f"s3://dfpn/{uuid.uuid4().hex}"
        for file in filter(Path.is_file, folder.rglob("*")):
            key = f"{prefix.removeprefix('s3://dfpn/')}/{file.relative_to(folder)}"
            self.client.put_object(Bucket="dfpn", Key=key, Body=file.read_bytes())
        return prefix

    def keys(self, prefix):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket="dfpn", Prefix=prefix.removeprefix("s3://dfpn/")
        )
        return [item["Key"] for page in pages for item in page.get("Contents", ()) if item["Size"]]


@contextmanager
def postgres(host="127.0.0.1", password="made-up"):
    """Yields the address of its database `mlflow`. PostgreSQL refuses to run as root."""
    user, port = {"user": "nobody"} if os.geteuid() == 0 else {}, free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        Path(folder, "password").write_text(password)
        data, here = Path(folder, "data"), {"cwd": folder, **user}
        initdb = tool("initdb"), "--no-sync", "--username=mlflow", "--pwfile=password", data
        subprocess.run(initdb, check=True, capture_output=True, **here)
        (data / "pg_hba.conf").write_text("local all all trust\nhost all all all scram-sha-256\n")
        command = [tool("postgres"), "-D", data, "-p", port, "-k", folder, "-h", host, "-F"]
        create = [tool("createdb"), "-h", folder, "-p", str(port), "-U", "mlflow", "mlflow"]
        with Server(
            command, lambda: not subprocess.run(create, capture_output=True).returncode, **here
        ):
            yield f"postgresql+psycopg2://mlflow:{password}@{host}:{port}/mlflow"


@contextmanager
def mlflow_server(store, artifacts, environment=None):
    """Yields its address."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    command = [
        BIN / "mlflow",
        "server",
        "--port",
        port,
        "--workers",
        1,
        "--artifacts-destination",
        artifacts,
    ]
    settings = {"MLFLOW_BACKEND_STORE_URI": store, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with Server(command, lambda: answers(f"{url}/health"), settings | (environment or {})):
        yield url


@contextmanager
def running(server):
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    try:
        yield server
    finally:
        server.shutdown()


@contextmanager
def serving(handler, host="127.0.0.1"):
    """An HTTP server on a thread, at its `url`."""
    with ThreadingHTTPServer((host, 0), handler) as server, running(server):
        server.url = f"http://{host}:{server.server_port}"
        yield server


@contextmanager
def webhook_server(host="127.0.0.1"):
    """Keeps the JSON that is posted to its `url` in `calls`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.calls.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with serving(Handler, host) as server:
        server.calls, server.url = [], f"{server.url}/hook-secret"
        yield server
