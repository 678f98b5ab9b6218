"""Checks of the surroundings, each raising an error with its remedy."""

import uuid

from components.events import Event, emit
from components.pod import require_settings
from components.workspace import Workspace
from dfpn_core.errors import ServiceError, UserError
from dfpn_core.location import Location


def check_setup() -> None:
    """The graph's first step."""
    try:
        require_settings()
        require_storage(Workspace.from_environment().storage)
    except UserError as error:
        emit(Event(kind="mistake", text=str(error)))
        raise


def require_storage(storage: Location) -> None:
    """Write, read back and delete."""
    token = uuid.uuid4().hex
    probe = storage / f".probe-{token}"
    probe.write(token)
    try:
        if probe.read_bytes() != token.encode():
            raise ServiceError(f"{storage} does not give back what is written to it.")
    finally:
        probe.remove()
