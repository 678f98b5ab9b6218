apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Where the pipeline's runs are: `kubeflow`, or your profile on a multi-user Kubeflow.
namespace: kubeflow
resources:
  - ../../base
# For S3 inside the cluster, in place of the bucket below:
# components:
#   - ../../components/minio
images:
  - {name: dfpn, newName: dfpn, newTag: 0.4.0}
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: dfpn}
      data:
        DFPN_STORAGE: s3://dfpn/pipeline
        MLFLOW_ARTIFACTS: s3://dfpn/mlflow
        AWS_REGION: us-east-1
  # One GPU a worker, and at most `maxReplicas` of them.
  - target: {kind: RayCluster}
    patch: |
      - {op: replace, path: /spec/workerGroupSpecs/0/maxReplicas, value: 8}
      - {op: add, path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources/limits/nvidia.com~1gpu, value: 1}
      - op: add
        path: /spec/workerGroupSpecs/0/template/spec/tolerations
        value: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
