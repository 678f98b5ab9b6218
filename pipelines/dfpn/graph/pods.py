"""What a step's pod needs on a cluster, and how long it may take."""

from typing import Any, NamedTuple

from kfp import kubernetes

from dfpn.defaults import MAX_HOURS
from dfpn.graph.components import DEFAULT_IMAGE
from dfpn_components import RUN_VARIABLE
from dfpn_components.pod import SETTINGS

_STEP_LABEL = "dfpn/step"  # The network policies let pods with it through.
_USER, _RETRIES = 10001, 2
_BRIEF_S = 30 * 60  # Enough for a new node to pull the image.


class Pods(NamedTuple):
    image: str = DEFAULT_IMAGE
    memory: str | None = None  # Of the steps that hold data.
    max_hours: float = MAX_HOURS  # For a whole run.

    @property
    def deadline_s(self) -> int:
        return round(3600 * self.max_hours)

    def fit(self, task: Any, is_brief: bool) -> None:
        """A brief step holds no data, so it fits on any node and has a short deadline."""
        task.set_container_image(self.image)
        for one in SETTINGS:
            is_secret = one.kind == "Secret"
            use = kubernetes.use_secret_as_env if is_secret else kubernetes.use_config_map_as_env
            use(task, one.source, {one.key: one.variable}, optional=True)
        kubernetes.use_field_path_as_env(task, RUN_VARIABLE, "metadata.labels['pipeline/runid']")
        kubernetes.add_pod_label(task, _STEP_LABEL, "true")
        kubernetes.set_security_context(
            task, run_as_user=_USER, run_as_group=_USER, run_as_non_root=True
        )
        if is_brief:
            task.set_cpu_request("100m").set_memory_request("512Mi").set_memory_limit("2Gi")
        else:  # Training is Ray's; a step holds a dataset's index, and a model on the CPU.
            task.set_cpu_request("1").set_memory_request(self.memory or "3Gi")
            task.set_memory_limit(self.memory or "16Gi")
        # It also ends a pod that cannot pull its image.
        kubernetes.set_timeout(task, _BRIEF_S if is_brief else self.deadline_s)
        # Argo's default leaves out exit codes and kills for memory. It counts the longest backoff
        # from the first start, and kills a retry that passes it.
        task.set_retry(
            _RETRIES,
            backoff_duration="30s",
            backoff_max_duration=f"{self.deadline_s}s",
            policy="Always",
        )


class Placement(NamedTuple):
    """Where a graph runs. Call it on each task of your own."""

    pods: Pods | None = None  # On this machine there are none, and a failure is final.

    def __call__(self, task: Any, is_brief: bool = False) -> Any:
        """Give `task` the image, settings, retries and deadline of our steps, and return it."""
        if self.pods:
            self.pods.fit(task, is_brief)
        # Kubeflow's cache sees parameters, not the files and the registry behind them.
        return task.set_caching_options(False)
