"""Recognising a start by its content, and giving its weights our names."""

import pickle
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from dfpn_core.checksums import is_sound_file
from dfpn_core.errors import UserError
from dfpn_core.models.folder import ModelFolder
from dfpn_core.models.starts import yolox

# YOLOX's trainer saves its best AP beside the weights as a NumPy number, in either's spelling.
_NUMPY_SCALAR = np.float64().__reduce__()[0]
_HARMLESS: list[Any] = [
    _NUMPY_SCALAR,
    (_NUMPY_SCALAR, "numpy.core.multiarray.scalar"),
    np.dtype,
    np.dtypes.Float64DType,
]


class Start(NamedTuple):
    path: Path
    weights: dict[str, Tensor]
    classes: tuple[str, ...] = ()
    scope: str = ""  # It must fill every key with this prefix.
    settings: str = ""  # Of one of our models: those that say which network it is.


def read_start(path: Path) -> Start:
    """`path` is one of our model folders, a YOLOX checkpoint, or a backbone's ImageNet weights."""
    if path.is_dir():
        model = ModelFolder(path)
        named = model.card.recipe.model.model_dump(include={"kind", "size", "backbone", "box_head"})
        settings = ", ".join(f"model.{key}={value}" for key, value in named.items())
        return Start(path, _read_tensors(model.weights_file), model.card.classes, settings=settings)
    tensors = _read_tensors(path)
    if yolox.STEM in tensors:
        return Start(path, *yolox.adapt(tensors))
    if "layer4.0.conv1.weight" in tensors:
        scope = "backbone.resnet."
        weights = {scope + key: t for key, t in tensors.items() if not key.startswith("fc.")}
        return Start(path, weights, scope=scope)
    if "blocks.2.0.dw_start.conv.weight" in tensors:  # MobileNetV4.
        kept = "conv_stem.", "bn1.", *(f"blocks.{stage}." for stage in range(4))
        weights = {f"backbone.{key}": t for key, t in tensors.items() if key.startswith(kept)}
        return Start(path, weights, scope="backbone.blocks.")
    raise UserError(
        f"{path} holds no YOLOX, ResNet or MobileNetV4. Give one of those or a dfpn model's folder "
        "with --set start=PATH, or train from scratch with --set start=null."
    )


def _is_intact(file: Path) -> bool:
    """torch's own files are zips, whose checksums it does not look at."""
    if not zipfile.is_zipfile(file):
        return is_sound_file(file)
    with zipfile.ZipFile(file) as archive:
        return not any(member.CRC for member in archive.infolist()) or not archive.testzip()


def _read_tensors(file: Path) -> dict[str, Tensor]:
    try:
        if not _is_intact(file):
            raise ValueError(file)
        if file.suffix == ".safetensors":
            return load_file(file)
        with torch.serialization.safe_globals(_HARMLESS):
            saved = torch.load(file, "cpu", weights_only=True)
        return {key: t for key, t in saved.get("model", saved).items() if isinstance(t, Tensor)}
    # What torch's unpickler raises depends on which bytes it trips over.
    except (
        pickle.UnpicklingError,
        SafetensorError,
        OSError,
        EOFError,
        RuntimeError,
        LookupError,
        ValueError,
        AttributeError,
        zipfile.BadZipFile,
    ) as error:
        if "ultralytics." in str(error):  # The class that it was not allowed to load.
            raise UserError(
                f"{file} is an Ultralytics model, whose network is not ours. Start from a YOLOX, a "
                "ResNet or a dfpn model, or from scratch with --set start=null."
            ) from error
        raise UserError(
            f"{file} is not a whole file of plain weights. Get it again and give it with "
            "--set start=PATH, or train from scratch with --set start=null."
        ) from error
