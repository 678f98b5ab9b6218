# S3 inside the cluster, on one volume. Its keys are those of the Secret dfpn-s3.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - minio.yaml
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: dfpn}
      data: {AWS_ENDPOINT_URL: "http://dfpn-minio:9000"}
