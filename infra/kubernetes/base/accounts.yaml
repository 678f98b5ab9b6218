# None has a role here. KubeRay gives the head's what its autoscaler needs, and no more.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dfpn-ray-head
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dfpn-ray-worker
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dfpn-mlflow
automountServiceAccountToken: false
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: dfpn-store
automountServiceAccountToken: false
