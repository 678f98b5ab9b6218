"""Whether torch can use the GPUs that this process holds."""

import os
import shutil
import socket
import subprocess

from dfpn_core.errors import UserError

# By CUDA's major version, from its release notes.
_OLDEST_DRIVER = {"12": 525, "13": 580}


def require_cuda() -> None:
    """For a process that has GPUs. Under too old a driver, torch counts them and takes the CPU."""
    import torch

    if not torch.cuda.is_available():
        raise _unusable()


def try_gpus() -> list[str]:
    """Compute on each, and return their names."""
    import torch

    if torch.cuda.device_count() or _has_hardware():
        require_cuda()
    indexes = range(torch.cuda.device_count())
    try:
        for index in indexes:
            torch.ones(1, device=f"cuda:{index}").sum().item()
    except RuntimeError as error:
        raise _unusable(str(error).partition("\n")[0].rstrip(".")) from error
    return list(map(torch.cuda.get_device_name, indexes))


def _has_hardware() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and bool(_driver())


def _driver() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = "nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"
    answer = subprocess.run(query, capture_output=True, text=True)
    return None if answer.returncode else answer.stdout.partition("\n")[0]


def _unusable(cause: str | None = None) -> UserError:
    import torch

    if not (cuda := torch.version.cuda):
        remedy = "It was built without CUDA: install PyPI's, or build the image with DEVICE=cuda."
    elif cause:
        remedy = f"{cause}. Install a build of torch that supports this GPU."
    else:
        oldest = _OLDEST_DRIVER.get(cuda.partition(".")[0])
        needed = f"NVIDIA driver {oldest} or later" if oldest else "a driver that supports it"
        found = f"this is {driver}" if (driver := _driver()) else "none answers here"
        remedy = f"Its CUDA {cuda} needs {needed}, and {found}. Install or upgrade the driver."
    return UserError(
        f"torch {torch.__version__} cannot use the GPUs of {socket.gethostname()}. {remedy} To "
        "work on the CPU, set CUDA_VISIBLE_DEVICES to nothing, or give Ray's nodes no GPUs."
    )
