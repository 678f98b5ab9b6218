"""Whether storage, MLflow, Ray and the GPUs are as a run needs them."""

import shutil
import subprocess
import uuid
from collections.abc import Callable
from importlib.metadata import version

from pydantic import BaseModel

from components.checks import require_storage
from components.cluster.capacity import NodeKind, node_kinds
from components.cluster.job import code_version
from components.cluster.jobs import JobError, heavy
from components.workspace import Workspace
from dfpn_core.errors import UserError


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
    from components.downloads import without_secrets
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
    # The job reads its request from storage, and refuses it if the code differs.
    kinds = heavy(survey, f"doctor-{uuid.uuid4().hex[:12]}")
    cpus, gpus = (
        sum(kind.most * getattr(kind, what) for kind in kinds) for what in ("cpus", "gpus")
    )
    if not cpus:
        raise UserError(f"{cluster} has no worker, and cannot start one. Add a worker group.")
    size = f"up to {cpus} cores and {gpus} GPUs"
    return f"{cluster} runs {code_version()}, reaches storage, and has {size}."


def survey() -> list[NodeKind]:
    return node_kinds()


def _gpus() -> str:
    if Workspace.from_environment().cluster:
        return "The cluster's are counted under ray."
    import torch

    if names := [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]:
        return ", ".join(names)
    if (
        shutil.which("nvidia-smi")
        and not subprocess.run(["nvidia-smi", "-L"], capture_output=True).returncode
    ):
        raise UserError(
            f"This machine has a GPU that torch {torch.__version__} cannot use. Install a CUDA "
            "build that suits the driver, and check CUDA_VISIBLE_DEVICES."
        )
    return "There is none, so training uses the CPU."
