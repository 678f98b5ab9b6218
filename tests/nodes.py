"""A Ray cluster of two nodes that share no network namespace, no processes and no folder."""

import json
import os
import shlex
import socket
import subprocess
import tempfile
import urllib.request
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.network import ip, is_root_on_loopback_only
from tests.servers import BIN, Minio, Server, answers

BRIDGE, HOST, HEAD, WORKER = "dfpn0", "10.231.0.1", "10.231.0.2", "10.231.0.3"


class Node(Server):
    """Its only disk is its own memory, which also hides the tests' files."""

    def __init__(self, address, scratch, hidden, environment, cpus, gpus):
        self._address = address
        role = "--head --dashboard-host=0.0.0.0" if address == HEAD else f"--address={HEAD}:6379"
        script = f"""
            for folder in {scratch} {shlex.quote(str(hidden))} /dev/shm; do
                mount -t tmpfs none "$folder"
            done
            cd {scratch} && echo '{{}}' > ray_bootstrap_config.yaml
            until ip link show eth0; do sleep 0.1; done
            ip address add {address}/24 dev eth0 && ip link set eth0 up && ip link set lo up
            exec ray start {role} --node-ip-address={address} --num-cpus={cpus} --num-gpus={gpus} \\
                --object-store-memory=200000000 --block --disable-usage-stats
        """
        own = dict.fromkeys(["HOME", "TMPDIR", "RAY_TMPDIR", "DFPN_HOME"], scratch)
        own |= {
            "PATH": f"{BIN}:{os.environ['PATH']}",
            "GLOO_SOCKET_IFNAME": "eth0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_worker_niceness": "0",
        }
        isolate = "unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"
        super().__init__([*isolate, "sh", "-ec", script], self._connect, environment | own)

    def _connect(self):
        if not self._is_wired:
            own = Path(f"/proc/{self.process.pid}/ns/net").readlink()
            if own == Path("/proc/self/ns/net").readlink():
                return False
            cable = f"v{self.process.pid}"
            far_end = f"name eth0 netns {self.process.pid}"
            ip(f"link add {cable} master {BRIDGE} up type veth peer {far_end}")
            self._is_wired = True
        # The manifests' probes.
        head_is_up = answers(f"http://{HEAD}:8265/api/gcs_healthz")
        return head_is_up and answers(f"http://{self._address}:52365/api/local_raylet_healthz")

    def start(self):
        self._is_wired = False
        return super().start()

    def processes(self, title):
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                found += [process] if title in " ".join(process.cmdline()) else []
        return found


class Cluster:
    def __init__(self, minio, head, worker, environment):
        self.minio, self.head, self.worker, self._environment = minio, head, worker, environment

    def environment(self):
        """What a client needs, with storage of its own."""
        storage = f"s3://dfpn/{uuid.uuid4().hex}"
        return self._environment | {"RAY_ADDRESS": f"http://{HEAD}:8265", "DFPN_STORAGE": storage}

    def jobs(self):
        return {job["submission_id"]: job for job in self._get("")}

    def logs(self, job):
        return self._get(f"{job}/logs")["logs"]

    def _get(self, path):
        headers = {"Authorization": f"Bearer {self._environment['RAY_AUTH_TOKEN']}"}
        request = urllib.request.Request(f"http://{HEAD}:8265/api/jobs/{path}", headers=headers)
        return json.load(urllib.request.urlopen(request))


def _unwire():
    """A dead node's cable lingers while its sockets do, and later tests would see a network."""
    for _, name in socket.if_nameindex():
        if name != "lo":
            with suppress(subprocess.CalledProcessError):  # It has gone meanwhile.
                ip(f"link delete {name}")


@contextmanager
def two_nodes(hidden, head_cpus=1, worker_gpus=0, worker_is_late=False):
    if not is_root_on_loopback_only():
        pytest.skip("needs root, in a network namespace of its own; .ci/run makes one")
    try:
        ip(f"link add {BRIDGE} up type bridge")
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("network namespaces cannot be joined here")
    with ExitStack() as stack:
        stack.callback(_unwire)
        ip(f"address add {HOST}/24 dev {BRIDGE}")
        minio = stack.enter_context(Minio(Path(tempfile.mkdtemp(dir=hidden)), HOST))
        secrets = minio.environment | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": uuid.uuid4().hex}
        scratch = stack.enter_context(tempfile.TemporaryDirectory())  # Short, for Ray's sockets.
        head = stack.enter_context(Node(HEAD, scratch, hidden, secrets, head_cpus, 0))
        stack.push(worker := Node(WORKER, scratch, hidden, secrets, 1, worker_gpus))
        if not worker_is_late:
            worker.start()
        yield Cluster(minio, head, worker, secrets)
