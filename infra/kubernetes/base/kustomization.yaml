apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - settings.yaml
  - accounts.yaml
  - postgres.yaml
  - mlflow.yaml
  - ray.yaml
  - network.yaml
configurations:
  - ray-images.yaml
