# KubeRay names the head's service dfpn-head-svc.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: dfpn
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token, secretName: dfpn-ray}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300
    resources:
      requests: {cpu: 200m, memory: 512Mi}
      limits: {memory: 1Gi}
    securityContext: &unprivileged {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
  headGroupSpec:
    # Jobs' drivers run here, and no training.
    rayStartParams: {num-cpus: "0", dashboard-host: 0.0.0.0}
    template:
      metadata:
        labels: &labels {app: dfpn-ray, sidecar.istio.io/inject: "false"}
      spec:
        serviceAccountName: dfpn-ray-head
        enableServiceLinks: false
        restartPolicy: Never
        securityContext: &not-root
          {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
        containers:
          - name: ray
            image: dfpn
            envFrom: &keys [{secretRef: {name: dfpn-s3, optional: true}}]
            env: &settings
              - {name: DFPN_CACHE_GB, value: "50"}
              - name: AWS_REGION
                valueFrom: {configMapKeyRef: {name: dfpn, key: AWS_REGION}}
              - name: AWS_ENDPOINT_URL
                valueFrom: {configMapKeyRef: {name: dfpn, key: AWS_ENDPOINT_URL, optional: true}}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            readinessProbe:
              {httpGet: {path: /api/gcs_healthz, port: 8265}, timeoutSeconds: 5, failureThreshold: 10}
            livenessProbe:
              {httpGet: {path: /api/gcs_healthz, port: 8265}, timeoutSeconds: 5, failureThreshold: 60}
            resources:
              requests: {cpu: "2", memory: 12Gi}
              limits: {cpu: "4", memory: 12Gi}
            securityContext: *unprivileged
            volumeMounts: &mounts
              - {name: shm, mountPath: /dev/shm}
              - {name: cache, mountPath: /var/cache/dfpn}
        volumes:
          - {name: shm, emptyDir: {medium: Memory, sizeLimit: 4Gi}}
          - {name: cache, emptyDir: {sizeLimit: 10Gi}}
  workerGroupSpecs:
    - groupName: train
      replicas: 0
      minReplicas: 0
      maxReplicas: 4
      rayStartParams: {}
      template:
        metadata:
          labels: *labels
        spec:
          serviceAccountName: dfpn-ray-worker
          enableServiceLinks: false
          restartPolicy: Never
          securityContext: *not-root
          containers:
            - name: ray
              image: dfpn
              envFrom: *keys
              env: *settings
              readinessProbe:
                {httpGet: {path: /api/local_raylet_healthz, port: 52365}, timeoutSeconds: 5, failureThreshold: 10}
              livenessProbe:
                {httpGet: {path: /api/local_raylet_healthz, port: 52365}, timeoutSeconds: 5, failureThreshold: 60}
              resources:
                requests: {cpu: "7", memory: 24Gi, ephemeral-storage: 64Gi}
                limits: {cpu: "7", memory: 24Gi}
              securityContext: *unprivileged
              volumeMounts: *mounts
          volumes:
            - {name: shm, emptyDir: {medium: Memory, sizeLimit: 8Gi}}
            # DFPN_CACHE_GB of decoded images, and room for weights.
            - {name: cache, emptyDir: {sizeLimit: 60Gi}}
