"""The pipeline's steps as plain functions, and the services that they use."""

import os
import re

# Libraries read these on import. Left alone, they call hosts that the user did not ask for.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")  # Its own 7 take four minutes.
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

# As a step's pod is given them, out of the sight of Kubeflow's launcher.
os.environ |= {
    name.removeprefix("DFPN_"): value
    for name, value in os.environ.items()
    if name.startswith("DFPN_AWS_")
}

# The source that stands for the demo's scenes.
GENERATED_SCENES = "generated:scenes"
# For a step of the graph: the run that it belongs to, and on this machine where its events go.
RUN_VARIABLE, EVENTS_VARIABLE = "DFPN_RUN", "DFPN_EVENTS"
DATA_VERSION = re.compile("[0-9a-f]{16}")
# Only timm's own names, so that a mistyped path never becomes a request to the hub.
HUB_NAME = re.compile(r"timm/[\w.-]+")
