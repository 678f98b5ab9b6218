"""A connection to Ray: the job's own cluster, or one that lives for a block on this machine."""

import functools
import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from components.cluster.request import own_request
from components.gpus import require_cuda
from components.workspace import JOB_VARIABLE, Workspace
from dfpn_core.threads import usable_cores

_USERS_HOME = "DFPN_USERS_HOME"
# Ray reads some of these on import.
QUICK_AND_QUIET = {
    "RAY_DEDUP_LOGS": "0",  # Events travel in the log.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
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


def in_job() -> bool:
    return JOB_VARIABLE in os.environ


@functools.cache
def enter_worker() -> None:
    """What a worker's process does first. It refuses work that its node could not do rightly."""
    import ray

    _restore_home()
    if in_job():
        own_request(f"worker {socket.gethostname()}")
    if ray.get_gpu_ids():
        require_cuda()


def _restore_home() -> None:
    """Give a process of the private Ray the user's credentials and caches back."""
    if home := os.environ.get(_USERS_HOME):
        os.environ["HOME"] = home


@contextmanager
def connected() -> Iterator[None]:
    if _USERS_HOME in os.environ:  # An outer block, or the driver of this worker, has started it.
        yield
    elif in_job():
        import ray

        ray.init(ignore_reinit_error=True, logging_level=logging.WARNING)
        yield
    else:
        with tempfile.TemporaryDirectory() as home, _private(Path(home)):
            yield


@contextmanager
def _private(home: Path) -> Iterator[None]:
    """A Ray on loopback that contacts no other host."""
    # Ray asks three clouds' metadata services where it is, unless its home has this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    before, workspace = dict(os.environ), Workspace.from_environment()
    os.environ.update(
        {**QUICK_AND_QUIET, **_PRIVATE, _USERS_HOME: str(Path.home())},
        PYTHONUSERBASE=site.getuserbase(),
        HOME=str(home),
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        # Workers have another working folder.
        DFPN_HOME=str(workspace.home),
        DFPN_STORAGE=str(workspace.storage),
    )
    on_sigterm = signal.getsignal(signal.SIGTERM)
    import ray

    try:
        ray.init(
            address="local",
            num_cpus=usable_cores(),
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
        if callable(on_sigterm):  # Ray has put its own in place of the command's.
            signal.signal(signal.SIGTERM, on_sigterm)
        _restore_home()
        yield
    finally:
        ray.shutdown()
        os.environ.clear()
        os.environ.update(before)
