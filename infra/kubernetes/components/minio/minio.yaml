apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dfpn-minio
spec:
  serviceName: dfpn-minio
  selector:
    matchLabels: {app: dfpn-minio}
  template:
    metadata:
      labels: {app: dfpn-minio, sidecar.istio.io/inject: "false"}
    spec:
      serviceAccountName: dfpn-store
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: minio
          image: quay.io/minio/minio:RELEASE.2025-09-07T16-13-09Z
          # A folder that is there at the start becomes a bucket.
          command: [sh, -c, "mkdir -p /data/s3/dfpn && exec minio server /data/s3"]
          env:
            - {name: HOME, value: /tmp}
            - {name: MINIO_BROWSER, value: "off"}
            - {name: MINIO_UPDATE, value: "off"}
            - name: MINIO_ROOT_USER
              valueFrom: {secretKeyRef: {name: dfpn-s3, key: AWS_ACCESS_KEY_ID}}
            - name: MINIO_ROOT_PASSWORD
              valueFrom: {secretKeyRef: {name: dfpn-s3, key: AWS_SECRET_ACCESS_KEY}}
          ports: [{containerPort: 9000}]
          readinessProbe: {httpGet: {path: /minio/health/ready, port: 9000}}
          livenessProbe: {httpGet: {path: /minio/health/live, port: 9000}, initialDelaySeconds: 30}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 200Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: dfpn-minio
spec:
  selector: {app: dfpn-minio}
  ports: [{name: s3, port: 9000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dfpn-minio
spec:
  podSelector: {matchLabels: {app: dfpn-minio}}
  ingress:
    - from:
        - podSelector: {matchLabels: {app: dfpn-mlflow}}
        - podSelector: {matchLabels: {app: dfpn-ray}}
        - podSelector: {matchLabels: {dfpn/step: "true"}}
        - podSelector: {matchLabels: {dfpn/client: "true"}}
      ports: [{port: 9000}]
