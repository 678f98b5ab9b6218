"""Whether storage, MLflow, Ray and the GPUs are as a run needs them."""

import uuid
from collections.abc import Callable
from importlib.metadata import version

from pydantic import BaseModel

from dfpn_components.cluster import kuberay
from dfpn_components.cluster.capacity import Capacity
from dfpn_components.cluster.executor import Job, Result
from dfpn_components.cluster.gpus import try_gpus
from dfpn_components.cluster.job_files import code_version
from dfpn_components.cluster.machines import Machines
from dfpn_components.context import Context
from dfpn_core.errors import RunError, UserError
from dfpn_core.text import without_secrets

_LONGEST_WAIT_S = 15 * 60  # For a new node and its image.


class Finding(BaseModel):
    check: str
    ok: bool
    detail: str  # With the remedy, if it is not ok.


def examine(context: Context, more: dict[str, Callable[[Context], str]]) -> list[Finding]:
    """A check returns what it found, or raises a `UserError`."""
    checks, findings = {"storage": _storage, "mlflow": _mlflow, "ray": _ray, "gpus": _gpus}, []
    for name, check in {**checks, **more}.items():
        try:
            findings.append(Finding(check=name, ok=True, detail=check(context)))
        except (UserError, RunError) as error:
            findings.append(Finding(check=name, ok=False, detail=str(error)))
    return findings


def _storage(context: Context) -> str:
    context.workspace.require_storage()
    return f"{context.workspace.storage} gives back what is written to it."


def _mlflow(context: Context) -> str:
    registry = context.registry
    models, where, ours = len(registry.names()), without_secrets(registry.uri), version("mlflow")
    if theirs := registry.server_version():
        if theirs.partition(".")[0] != ours.partition(".")[0]:
            raise UserError(
                f"{where} runs MLflow {theirs}, and this machine {ours}. Use one image for both."
            )
        return f"{where} runs MLflow {theirs} and has {models} models."
    return f"{where} has {models} models."


def _ray(context: Context) -> str:
    if not (cluster := context.executor.cluster):
        return f"RAY_ADDRESS is not set, so work runs here, with Ray {version('ray')}."
    kinds, is_final = _as_job(context, survey)
    cpus, gpus = (
        sum(kind.most * getattr(kind, what) for kind in kinds) for what in ("cpus", "gpus")
    )
    size = f"up to {cpus} cores and {gpus} GPUs{'' if is_final else ' so far'}"
    return f"{cluster} runs {code_version()}, reaches storage, and has {size}."


def _gpus(context: Context) -> str:
    found = ", ".join(_as_job(context, try_worker)) or "no GPU, so training uses the CPU"
    who = "A worker has started, and" if context.executor.cluster else "This machine"
    return f"{who} has {found}."


def _as_job(context: Context, function: Callable[[Machines], Result]) -> Result:
    key = f"doctor-{uuid.uuid4().hex[:12]}"
    return context.executor.run_job(Job(function, {}, key, within_s=_LONGEST_WAIT_S))


def survey(machines: Machines) -> Capacity:
    _require_autoscaler()
    return machines.capacity()


def try_worker(machines: Machines) -> list[str]:
    """Start one as training would, and compute on its GPU."""
    _require_autoscaler()
    machines.events.note("Trying a worker, which on a cluster may need a new node.")
    (names,) = machines.map(lambda *_: try_gpus(), [None], whole_workers=True)
    return names


def _require_autoscaler() -> None:
    if fault := kuberay.autoscaler_fault():
        raise UserError(fault)
