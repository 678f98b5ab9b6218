# Read by the pipeline's steps, Ray's nodes and MLflow. An overlay names your bucket.
apiVersion: v1
kind: ConfigMap
metadata:
  name: dfpn
data:
  DFPN_STORAGE: s3://dfpn/pipeline
  MLFLOW_ARTIFACTS: s3://dfpn/mlflow
  AWS_REGION: us-east-1
  MLFLOW_TRACKING_URI: http://dfpn-mlflow:5000
  RAY_ADDRESS: http://dfpn-head-svc:8265
  RAY_AUTH_MODE: token
