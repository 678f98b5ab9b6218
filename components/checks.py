"""Checks of the surroundings, each raising an error with its remedy."""

import uuid

from dfpn_core.errors import ServiceError
from dfpn_core.location import Location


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
