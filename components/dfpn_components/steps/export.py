"""Writing a model as ONNX where the user asks for it."""

from typing import TYPE_CHECKING, get_args

import numpy as np

from dfpn_components.context import Context
from dfpn_components.storage.datasets import stored_dataset
from dfpn_core.data.dataset import Dataset
from dfpn_core.data.ingest.summary import DataSummary
from dfpn_core.errors import UserError
from dfpn_core.files import local_path
from dfpn_core.inference.network import Size
from dfpn_core.inference.onnx_network import CARD_KEY, ExportPrecision
from dfpn_core.location import Location
from dfpn_core.models.folder import ModelFolder
from dfpn_core.outputs import require_replaceable

if TYPE_CHECKING:
    from dfpn_core.inference.export import Exported

_SIDES_PX = range(128, 8193, 32)


def export(
    context: Context,
    model: str,
    out: str,
    nms: bool = True,
    precision: ExportPrecision = "fp32",
    size: Size | None = None,
    data: DataSummary | None = None,
) -> "Exported":
    if (file := local_path(out, "--out")).suffix != ".onnx":
        raise UserError(f"--out must end in .onnx, not '{file.name}'.")
    if precision not in get_args(ExportPrecision):
        raise UserError(f"'{precision}' is not one of: {', '.join(get_args(ExportPrecision))}.")
    if size is not None and not (
        np.shape(size) == (2,) and all(side in _SIDES_PX for side in size)
    ):
        raise UserError("--size is WIDTHxHEIGHT, multiples of 32 from 128 to 8192, as 640x512.")
    require_replaceable(Location.of(file), CARD_KEY, "--out")
    folder = ModelFolder(context.find_model(model))
    dataset = _scored_on(context, folder, data) if data or size or precision != "fp32" else None
    from dfpn_core.inference.export import Exported, export_onnx  # Refusals do not wait for torch.

    wanted = Exported(file=file, nms=nms, precision=precision, size=size)
    return export_onnx(folder, wanted, dataset, context.events.progress("score on val"))


def _scored_on(context: Context, model: ModelFolder, data: DataSummary | None) -> Dataset:
    own = model.card.data_version
    dataset = Dataset.open(data.uri) if data else stored_dataset(context.workspace, own)
    if not dataset:
        raise UserError(
            f"This export is scored before it is written, and the model's data ({own}) is not in "
            "this storage. Give labelled images with --data."
        )
    known = [name in model.card.classes for name in dataset.classes]
    if not any(known[label] for record in dataset.split("val") for label in record.labels.classes):
        raise UserError(
            "The data's val split has no object of the model's classes. Give other --data."
        )
    return dataset
