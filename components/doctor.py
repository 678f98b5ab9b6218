"""Whether storage, MLflow, Ray and the GPUs are as a run needs them."""

import uuid
from collections.abc import Callable
from importlib.metadata import version

from pydantic import BaseModel

from components.checks import require_storage
from components.cluster import kuberay
from components.cluster.capacity import Capacity, cluster_capacity, shape_of
from components.cluster.jobs import JobError, Result, heavy
from components.cluster.request import code_version
from components.cluster.session import connected, enter_worker
from components.events import note
from components.gpus import try_gpus
from components.workspace import Workspace
from dfpn_core.errors import UserError
from dfpn_core.text import without_secrets

_LONGEST_WAIT_S = 15 * 60  # For a new node and its image.


class Finding(BaseModel):
    check: str
    ok: bool
    detail: str  # With the remedy, if it is not ok.


def examine(more: dict[str, Callable[[], str]]) -> list[Finding]:
    """A check returns what it found, or raises a `UserError`."""
    findings = []
    for name, check in (
        {"storage": _storage, "mlflow": _mlflow, "ray": _ray, "gpus": _gpus} | more
    ).items():
        try:
            findings.append(Finding(check=name, ok=True, detail=check()))
        except (UserError, JobError) as error:
            findings.append(Finding(check=name, ok=False, detail=str(error)))
    return findings


def _storage() -> str:
    storage = Workspace.from_environment().storage
    require_storage(storage)
    return f"{storage} gives back what is written to it."


def _mlflow() -> str:
    from components.registry.tracking import Registry

    registry = Registry()
    models, where, ours = len(registry.names()), without_secrets(registry.uri), version("mlflow")
    if theirs := registry.server_version():
        if theirs.partition(".")[0] != ours.partition(".")[0]:
            raise UserError(
                f"{where} runs MLflow {theirs}, and this machine {ours}. Use one image for both."
            )
        return f"{where} runs MLflow {theirs} and has {models} models."
    return f"{where} has {models} models."


def _ray() -> str:
    if not (cluster := Workspace.from_environment().cluster):
        return f"RAY_ADDRESS is not set, so work runs here, with Ray {version('ray')}."
    kinds, is_final = _on_cluster(survey)
    cpus, gpus = (
        sum(kind.most * getattr(kind, what) for kind in kinds) for what in ("cpus", "gpus")
    )
    size = f"up to {cpus} cores and {gpus} GPUs{'' if is_final else ' so far'}"
    return f"{cluster} runs {code_version()}, reaches storage, and has {size}."


def _gpus() -> str:
    is_here = not Workspace.from_environment().cluster
    names = try_gpus() if is_here else _on_cluster(try_worker)
    found = ", ".join(names) or "no GPU, so training uses the CPU"
    return f"{'This machine' if is_here else 'A worker has started, and'} has {found}."


def _on_cluster(function: Callable[[], Result]) -> Result:
    return heavy(function, f"doctor-{uuid.uuid4().hex[:12]}", _LONGEST_WAIT_S)


def survey() -> Capacity:
    _require_autoscaler()
    return cluster_capacity()


def try_worker() -> list[str]:
    """Start one as training would, and compute on its GPU."""

    def on_worker() -> list[str]:
        enter_worker()
        return try_gpus() if shape.gpus else []

    _require_autoscaler()
    with connected():
        import ray

        shape = shape_of(1)
        note("Trying a worker, which may need a new node.")
        task = ray.remote(num_cpus=shape.cpus, num_gpus=shape.gpus)(on_worker)
        return list(ray.get(task.remote()))


def _require_autoscaler() -> None:
    if fault := kuberay.autoscaler_fault():
        raise UserError(fault)
