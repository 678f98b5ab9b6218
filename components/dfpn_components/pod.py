"""The settings that a step's pod is given. The names are those of the manifests in `infra/`."""

import os
from typing import NamedTuple

from dfpn_core.errors import UserError


class Setting(NamedTuple):
    kind: str
    source: str
    key: str
    variable: str
    required: bool = False


def _from_config_map(key: str, required: bool = False) -> Setting:
    return Setting("ConfigMap", "dfpn", key, key, required)


def _for_s3(kind: str, source: str, key: str) -> Setting:
    """Kubeflow's launcher runs in the same container, and takes `AWS_*` for its own storage."""
    return Setting(kind, source, key, f"DFPN_{key}")


SETTINGS = (
    _from_config_map("DFPN_STORAGE", required=True),
    _from_config_map("MLFLOW_TRACKING_URI", required=True),
    _from_config_map("RAY_ADDRESS", required=True),
    _from_config_map("RAY_AUTH_MODE", required=True),
    _from_config_map("DFPN_CHECKPOINT_SECONDS"),
    _from_config_map("DFPN_STALL_MINUTES"),
    _from_config_map("DFPN_UNWATCHED_MINUTES"),
    _from_config_map("DFPN_WAIT_MINUTES"),
    _from_config_map("HF_ENDPOINT"),
    _for_s3("ConfigMap", "dfpn", "AWS_ENDPOINT_URL"),
    _for_s3("ConfigMap", "dfpn", "AWS_REGION"),
    _for_s3("Secret", "dfpn-s3", "AWS_ACCESS_KEY_ID"),
    _for_s3("Secret", "dfpn-s3", "AWS_SECRET_ACCESS_KEY"),
    _for_s3("Secret", "dfpn-s3", "AWS_SESSION_TOKEN"),
    Setting("Secret", "dfpn-ray", "auth_token", "RAY_AUTH_TOKEN", required=True),
    Setting("Secret", "dfpn-webhook", "url", "DFPN_WEBHOOK_URL"),
)


def require_settings(in_pod: bool) -> None:
    """Were Kubernetes to require them, the pod would wait for them and tell nobody."""
    missing = [one for one in SETTINGS if one.required and not os.environ.get(one.variable)]
    if missing and in_pod:
        named = ", ".join(f"{one.key} in the {one.kind} {one.source}" for one in missing)
        raise UserError(
            f"The namespace of this run lacks {named}. Run `make secrets` and apply the overlay "
            "for that namespace."
        )
