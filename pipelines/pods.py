"""What a step's pod needs on a cluster. The names are those of the manifests in `infra/`."""

from typing import Any

from kfp import kubernetes

from components import RUN_VARIABLE

_SETTINGS = "dfpn"  # A ConfigMap.
_REQUIRED = ("DFPN_STORAGE", "MLFLOW_TRACKING_URI", "RAY_ADDRESS", "RAY_AUTH_MODE")
_OPTIONAL = (
    "AWS_ENDPOINT_URL",
    "AWS_REGION",
    "DFPN_CHECKPOINT_SECONDS",
    "DFPN_STALL_MINUTES",
    "DFPN_UNWATCHED_MINUTES",
    "DFPN_WAIT_MINUTES",
    "HF_ENDPOINT",
)
# A Secret -> its keys' variables, and whether it may be absent. S3 can be used through a role.
_SECRETS = {
    "dfpn-s3": ({key: key for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}, True),
    "dfpn-ray": ({"auth_token": "RAY_AUTH_TOKEN"}, False),
    "dfpn-webhook": ({"url": "DFPN_WEBHOOK_URL"}, True),
}
_STEP_LABEL = "dfpn/step"  # The network policies let pods with it through.
_USER, _RETRIES = 10001, 2


def fit_for_cluster(task: Any, retried: bool) -> None:
    for keys, optional in (_REQUIRED, False), (_OPTIONAL, True):
        for key in keys:
            kubernetes.use_config_map_as_env(task, _SETTINGS, {key: key}, optional)
    for secret, (variables, optional) in _SECRETS.items():
        kubernetes.use_secret_as_env(task, secret, variables, optional)
    kubernetes.use_field_path_as_env(task, RUN_VARIABLE, "metadata.labels['pipeline/runid']")
    kubernetes.add_pod_label(task, _STEP_LABEL, "true")
    kubernetes.set_security_context(
        task, run_as_user=_USER, run_as_group=_USER, run_as_non_root=True
    )
    # Training is Ray's; a step holds a dataset's index, and at most one model on the CPU.
    task.set_cpu_request("1").set_memory_request("3Gi").set_memory_limit("16Gi")
    if retried:
        task.set_retry(_RETRIES, backoff_duration="10s")
