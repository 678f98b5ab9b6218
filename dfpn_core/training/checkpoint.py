"""Nested training state in one safetensors file, with no pickle."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, safe_open, save_file  # type: ignore[attr-defined]
from torch import Tensor

from dfpn_core.errors import UserError, require_format
from dfpn_core.files import atomically

FORMAT_VERSION = 1


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """`state` is JSON but for tensors. The header holds it with a reference in their place."""
    tensors: dict[str, Tensor] = {}

    def refer(tensor: Tensor) -> dict[str, str]:
        name = str(len(tensors))
        tensors[name] = tensor.detach().cpu().contiguous()
        return {"$tensor": name}

    header = {"format": str(FORMAT_VERSION), "state": json.dumps(state, default=refer)}
    with atomically(path) as draft:
        save_file(tensors, draft, header)


def load_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with safe_open(path, "pt") as file:
            header = file.metadata()
        tensors = load_file(path)
    except SafetensorError as error:
        raise UserError(f"The checkpoint {path} is damaged. Start anew with --fresh.") from error
    require_format(f"The checkpoint {path}", int(header["format"]), FORMAT_VERSION)

    def resolve(fields: dict[str, Any]) -> Any:
        return tensors[fields["$tensor"]].clone() if "$tensor" in fields else fields

    state: dict[str, Any] = json.loads(header["state"], object_hook=resolve)
    return state
