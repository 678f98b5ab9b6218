"""Copying a model's plain folder to where the user asks for it."""

import shutil

from dfpn_components.context import Context
from dfpn_core.errors import UserError
from dfpn_core.files import atomically, local_path
from dfpn_core.models.card import ModelCard
from dfpn_core.models.folder import FILES, ModelFolder


def pull(context: Context, model: str, out: str) -> ModelCard:
    target = local_path(out, "--out").absolute()
    if target.exists() and any(target.iterdir()):
        raise UserError(f"{out} is not empty. Give --out a new folder.")
    folder = ModelFolder(context.find_model(model)).verified()
    with atomically(target) as draft:
        draft.mkdir()
        for name in FILES:
            shutil.copyfile(folder.path / name, draft / name)
    return folder.card
