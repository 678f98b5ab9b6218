# What may connect to each part. To let an application pull models, label it dfpn/client: "true".
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dfpn-postgres
spec:
  podSelector: {matchLabels: {app: dfpn-postgres}}
  ingress:
    - from: [{podSelector: {matchLabels: {app: dfpn-mlflow}}}]
      ports: [{port: 5432}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dfpn-mlflow
spec:
  podSelector: {matchLabels: {app: dfpn-mlflow}}
  ingress:
    - from:
        - podSelector: {matchLabels: {dfpn/step: "true"}}
        - podSelector: {matchLabels: {dfpn/client: "true"}}
      ports: [{port: 5000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dfpn-ray
spec:
  podSelector: {matchLabels: {app: dfpn-ray}}
  ingress:
    # Ray, NCCL and gloo choose their ports as they go.
    - from: [{podSelector: {matchLabels: {app: dfpn-ray}}}]
    - from: [{podSelector: {matchLabels: {dfpn/step: "true"}}}]
      ports: [{port: 8265}]
