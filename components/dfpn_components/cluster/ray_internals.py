"""The private parts of Ray that we use. If one is gone, the error says which Ray to install."""

import pkgutil
from typing import Any

from dfpn_core.errors import UserError

HEAD_RESOURCE = "node:__internal_head__"


def torch_backend() -> Any:
    """Ray Train's own way to form a process group."""
    return _find("ray.train.torch.config:_TorchBackend")


def autoscaler_config_of(ray_cluster: dict[str, Any]) -> dict[str, Any]:
    module = "ray.autoscaler._private.kuberay.autoscaling_config"
    return dict(_find(f"{module}:_derive_autoscaling_config_from_ray_cr")(ray_cluster))


def kubernetes_client(namespace: str) -> Any:
    return _find("ray.autoscaler._private.kuberay.node_provider:KubernetesHttpApiClient")(namespace)


def jobs_client(address: str, timeout_s: float) -> Any:
    """Ray's own would wait for ever for a head whose node has gone."""
    request = _find("ray.job_submission:JobSubmissionClient._do_request")

    def timed(self: Any, *arguments: Any, **options: Any) -> Any:
        return request(self, *arguments, **{"timeout": timeout_s} | options)

    base = _find("ray.job_submission:JobSubmissionClient")
    return type(base.__name__, (base,), {"_do_request": timed})(address)


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"This release of Ray has no {name}. Install the one that dfpn requires."
        ) from error
