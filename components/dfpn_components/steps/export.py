"""Writing a model as ONNX where the user asks for it."""

from pathlib import Path

from dfpn_components.context import Context
from dfpn_core.errors import UserError
from dfpn_core.files import local_path
from dfpn_core.inference.onnx_network import CARD_KEY
from dfpn_core.location import Location
from dfpn_core.models.folder import ModelFolder
from dfpn_core.outputs import require_replaceable


def export(context: Context, model: str, out: str, nms: bool) -> Path:
    if (file := local_path(out, "--out")).suffix != ".onnx":
        raise UserError(f"--out must end in .onnx, not '{file.name}'.")
    require_replaceable(Location.of(file), CARD_KEY, "--out")
    from dfpn_core.inference.export import export_onnx  # A refusal does not wait for torch.

    export_onnx(ModelFolder(context.find_model(model)), file, nms)
    return file
