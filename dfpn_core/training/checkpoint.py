"""Nested training state in safetensors files, with no pickle, written while training goes on."""

import json
import tempfile
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, safe_open, save_file  # type: ignore[attr-defined]
from torch import Tensor

from dfpn_core.checksums import BLANK_SEAL, SEAL_KEY, is_sound_file, seal_file
from dfpn_core.errors import TRAIN_ANEW, DamagedError, ServiceError, require_format
from dfpn_core.location import Location

FORMAT_VERSION = 3


class Snapshot(NamedTuple):
    """A copy that later steps do not change. The header has a reference in each tensor's place."""

    tensors: dict[str, Tensor]
    header: dict[str, str]

    @classmethod
    def of(cls, state: dict[str, Any]) -> "Snapshot":
        """`state` is JSON but for tensors."""
        tensors: dict[str, Tensor] = {}

        def refer(tensor: Tensor) -> dict[str, str]:
            name = str(len(tensors))
            tensors[name] = tensor.detach().to(
                "cpu", copy=True, memory_format=torch.contiguous_format
            )
            return {"$tensor": name}

        return cls(
            tensors, {"format": str(FORMAT_VERSION), "state": json.dumps(state, default=refer)}
        )


class Checkpoints(NamedTuple):
    """A folder of them, each named by the number of steps that it has behind it."""

    folder: Location

    def steps(self) -> list[int]:
        return sorted(
            int(Path(file.name).stem) for file in self.folder.files(r"[0-9]{9}\.safetensors")
        )

    def load(self, step: int) -> dict[str, Any]:
        return load_checkpoint(self._file(step))

    def save(self, step: int, snapshot: Snapshot, prune: bool) -> None:
        with self._file(step).writing() as draft:
            save_file(snapshot.tensors, draft, snapshot.header | {SEAL_KEY: BLANK_SEAL})
            seal_file(draft)
        # The one before stays: it may be being read, and this one may come to harm.
        for old in [one for one in self.steps() if one < step][:-1] if prune else ():
            self._file(old).remove()

    def _file(self, step: int) -> Location:
        return self.folder / f"{step:09}.safetensors"


class BackgroundSaver:
    """Saves one snapshot at a time. Storage that fails costs a checkpoint, not the run."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._saving: Future[None] | None = None
        self.problem: str | None = None  # Of the last attempt.

    @property
    def is_busy(self) -> bool:
        return self._saving is not None and not self._saving.done()

    def start(self, checkpoints: Checkpoints, step: int, snapshot: Snapshot, prune: bool) -> None:
        def save() -> None:
            try:
                checkpoints.save(step, snapshot, prune)
                self.problem = None
            except (OSError, ServiceError, SafetensorError) as error:
                self.problem = f"A checkpoint was not saved, and training goes on. {error}"

        self.wait()
        self._saving = self._thread.submit(save)

    def wait(self) -> None:
        if self._saving:
            self._saving.result()


def load_checkpoint(location: Location) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        path = location.fetched(Path(scratch))
        if not is_sound_file(path, needs_seal=True):
            raise DamagedError(location, TRAIN_ANEW)
        with safe_open(path, "pt") as file:
            header = file.metadata()
        tensors = load_file(path)
        require_format(f"The checkpoint {location}", int(header["format"]), FORMAT_VERSION)

        def resolve(fields: dict[str, Any]) -> Any:
            return tensors[fields["$tensor"]].clone() if "$tensor" in fields else fields

        state: dict[str, Any] = json.loads(header["state"], object_hook=resolve)
    return state
