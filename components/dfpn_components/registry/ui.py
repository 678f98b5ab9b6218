"""MLflow's own pages, for this machine's registry."""

import os
import sys
from typing import NoReturn

from dfpn_components.registry.tracking import Registry


def serve(registry: Registry, port: int) -> NoReturn:
    """Become MLflow's server, on loopback only."""
    # Not an argument, where other users of this machine could read a database's password.
    os.environ["MLFLOW_BACKEND_STORE_URI"] = registry.uri
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    options = "--host", "127.0.0.1", "--port", str(port), "--workers", "1", "--no-serve-artifacts"
    os.execv(sys.executable, [sys.executable, "-P", "-m", "mlflow", "server", *options])
