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
