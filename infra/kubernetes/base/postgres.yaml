apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: dfpn-postgres
spec:
  serviceName: dfpn-postgres
  selector:
    matchLabels: {app: dfpn-postgres}
  template:
    metadata:
      labels: {app: dfpn-postgres, sidecar.istio.io/inject: "false"}
    spec:
      serviceAccountName: dfpn-store
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        fsGroup: 999
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: postgres
          image: postgres:17.6-bookworm
          env:
            - {name: POSTGRES_USER, value: mlflow}
            - {name: PGDATA, value: /var/lib/postgresql/data/cluster}
            - name: POSTGRES_PASSWORD
              valueFrom: {secretKeyRef: {name: dfpn-postgres, key: password}}
          ports: [{containerPort: 5432}]
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1, --username=mlflow]}
          livenessProbe:
            tcpSocket: {port: 5432}
            initialDelaySeconds: 60
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
---
apiVersion: v1
kind: Service
metadata:
  name: dfpn-postgres
spec:
  selector: {app: dfpn-postgres}
  ports: [{name: postgres, port: 5432}]
