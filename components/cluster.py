"""The adapter to Ray: one function on several workers under Ray Train."""

import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from dfpn_core.errors import UserError
from dfpn_core.threads import usable_cores
from dfpn_core.training.team import Team

_RESTARTS = 2
_RAY_SETTINGS = {
    # Without this, Ray looks for a route to a public host and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
    "RAY_worker_niceness": "0",  # At Ray's 15, workers starve on a busy machine.
    "RAY_AUTH_MODE": "token",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.2",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
}


def require_capacity(workers: int) -> None:
    if os.environ.get("RAY_ADDRESS", "local") not in ("", "local"):
        raise UserError(
            "RAY_ADDRESS names a cluster, whose workers could not read this machine's storage. "
            "Unset it to train here."
        )
    gpus = torch.cuda.device_count()
    most, what = (min(gpus, usable_cores()), "GPU") if gpus else (usable_cores(), "CPU core")
    if workers > most:
        raise UserError(f"Each worker needs a {what}, so --workers can be at most {most} here.")


def run_on_workers(work: Callable[[Team], None], workers: int, name: str) -> None:
    """Run `work` on each worker of a Ray that lives for this call. A lost worker restarts all."""
    users_home, threads = str(Path.home()), usable_cores() // workers
    with tempfile.TemporaryDirectory() as scratch, _private_ray(Path(scratch)):
        from ray.train import FailureConfig, RunConfig, ScalingConfig
        from ray.train.torch import TorchTrainer

        from components.rendezvous import FileRendezvous

        mistake = Path(scratch, "mistake")

        def worker() -> None:
            os.environ["HOME"] = users_home
            torch.set_num_threads(threads)
            if mistake.exists():  # A restart would only meet it again.
                return
            try:
                work(Team(torch.distributed.group.WORLD))
            except UserError as error:
                mistake.write_text(str(error), "utf-8")
                raise  # Ray then ends the others, which may be waiting for this one.

        scaling = ScalingConfig(
            num_workers=workers,
            use_gpu=torch.cuda.is_available(),
            resources_per_worker={"CPU": threads},
        )
        run = RunConfig(name=name, storage_path=scratch, failure_config=FailureConfig(_RESTARTS))
        meeting = FileRendezvous(folder=Path(scratch))
        TorchTrainer(worker, torch_config=meeting, scaling_config=scaling, run_config=run).fit()
        if mistake.exists():
            raise UserError(mistake.read_text("utf-8"))


@contextmanager
def _private_ray(home: Path) -> Iterator[None]:
    """A Ray on loopback that contacts no other host."""
    # Ray asks three clouds' metadata services where it is, unless its home has this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    before = dict(os.environ)
    os.environ.update(
        _RAY_SETTINGS,
        PYTHONUSERBASE=site.getuserbase(),
        HOME=str(home),
        RAY_AUTH_TOKEN=secrets.token_hex(32),
    )
    import ray  # It reads some of those settings on import.

    try:
        ray.init(
            address="local",
            num_cpus=usable_cores(),
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
        yield
    finally:
        ray.shutdown()
        os.environ.clear()
        os.environ.update(before)
