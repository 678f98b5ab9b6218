"""A stand-in for Kubeflow's controllers: each task becomes a pod, with what the graph gives it.

kfp's local runner orders and retries the tasks. A folder of the node holds their outputs, which
Kubeflow's launcher would upload.
"""

import os
from pathlib import Path

from acceptance.pods.node import Kubernetes
from tests.pipelines.rehearsal import step_of, walk


def _launch(command, container, pod, settings, folder):
    variables = [
        {"name": one["name"], "valueFrom": {"fieldRef": {"fieldPath": one["fieldPath"]}}}
        for one in pod["fieldPathAsEnv"]
    ]
    for kind in "configMap", "secret":
        for source in pod[f"{kind}AsEnv"]:
            for pair in source["keyToEnv"]:
                key = {"name": source[f"{kind}Name"], "key": pair[f"{kind}Key"]}
                key["optional"] = source.get("optional", False)
                variables.append({"name": pair["envVar"], "valueFrom": {f"{kind}KeyRef": key}})
    sizes, user = container["resources"], pod["securityContext"]
    main = {
        "image": container["image"],
        "command": command,
        "env": variables,
        "resources": {
            "requests": {
                "cpu": sizes["resourceCpuRequest"],
                "memory": sizes["resourceMemoryRequest"],
            },
            "limits": {"memory": sizes["resourceMemoryLimit"]},
        },
        "securityContext": user | {key: int(user[key]) for key in ("runAsUser", "runAsGroup")},
        "volumeMounts": [{"name": "outputs", "mountPath": str(folder / "artifacts")}],
    }
    own = {"pipeline/runid": folder.name, "step": step_of(command)}
    labels = pod["podMetadata"]["labels"] | own
    (folder / "artifacts").mkdir(exist_ok=True)
    succeeded, log = Kubernetes(Path(settings["node"])).run(
        main,
        labels,
        activeDeadlineSeconds=int(pod["activeDeadlineSeconds"]),
        volumes=[{"name": "outputs", "hostPath": {"path": str(folder / "artifacts")}}],
    )
    print(log)
    return int(not succeeded)


if __name__ == "__main__":
    os.umask(0)  # The steps' user writes in the folders that the runner makes.
    walk(_launch)
