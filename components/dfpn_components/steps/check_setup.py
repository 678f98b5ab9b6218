"""The graph's first step, which is quick to fail."""

from dfpn_components.context import Context


def check_setup(context: Context) -> None:
    _ = context.executor  # It refuses a cluster that could not read the storage.
    context.workspace.require_storage()
