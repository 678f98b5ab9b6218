"""The pipeline's steps as plain functions, and their adapters to Ray and MLflow."""

import os

# MLflow reads these on import. Left alone, it calls hosts that the user did not ask for.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

# The source that stands for the demo's scenes.
GENERATED_SCENES = "generated:scenes"
