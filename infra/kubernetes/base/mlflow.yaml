apiVersion: apps/v1
kind: Deployment
metadata:
  name: dfpn-mlflow
spec:
  selector:
    matchLabels: {app: dfpn-mlflow}
  template:
    metadata:
      labels: {app: dfpn-mlflow, sidecar.istio.io/inject: "false"}
    spec:
      serviceAccountName: dfpn-mlflow
      # A Service named mlflow would otherwise set MLFLOW_PORT, to an address.
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: mlflow
          image: dfpn
          command: [mlflow, server, --host=0.0.0.0, --workers=2, --artifacts-destination=$(ARTIFACTS)]
          envFrom: [{secretRef: {name: dfpn-s3, optional: true}}]
          env:
            - {name: MLFLOW_BACKEND_STORE_URI, value: "postgresql+psycopg2://mlflow@dfpn-postgres/mlflow"}
            - {name: MLFLOW_SERVER_ALLOWED_HOSTS, value: "dfpn-mlflow:5000,dfpn-mlflow.*,localhost:*,127.0.0.1:*"}
            - {name: MLFLOW_SERVER_ENABLE_JOB_EXECUTION, value: "false"}
            - name: PGPASSWORD
              valueFrom: {secretKeyRef: {name: dfpn-postgres, key: password}}
            - name: ARTIFACTS
              valueFrom: {configMapKeyRef: {name: dfpn, key: MLFLOW_ARTIFACTS}}
            - name: AWS_DEFAULT_REGION
              valueFrom: {configMapKeyRef: {name: dfpn, key: AWS_REGION}}
            - name: AWS_ENDPOINT_URL
              valueFrom: {configMapKeyRef: {name: dfpn, key: AWS_ENDPOINT_URL, optional: true}}
          ports: [{containerPort: 5000}]
          startupProbe: {httpGet: {path: /health, port: 5000}, failureThreshold: 30}
          readinessProbe: {httpGet: {path: /health, port: 5000}, timeoutSeconds: 5}
          livenessProbe: {httpGet: {path: /health, port: 5000}, timeoutSeconds: 10, failureThreshold: 6}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
---
apiVersion: v1
kind: Service
metadata:
  name: dfpn-mlflow
spec:
  selector: {app: dfpn-mlflow}
  ports: [{name: http, port: 5000}]
