apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# For nodes with eight GPUs. NCCL uses NVLink only between the GPUs of one pod.
resources:
  - ../gpu
patches:
  - target: {kind: RayCluster}
    patch: |
      - {op: replace, path: /spec/workerGroupSpecs/0/maxReplicas, value: 1}
      - op: replace
        path: /spec/workerGroupSpecs/0/template/spec/containers/0/resources
        value:
          requests: {cpu: "56", memory: 192Gi, ephemeral-storage: 64Gi}
          limits: {cpu: "56", memory: 192Gi, nvidia.com/gpu: 8}
      - {op: test, path: /spec/workerGroupSpecs/0/template/spec/volumes/0/name, value: shm}
      - {op: replace, path: /spec/workerGroupSpecs/0/template/spec/volumes/0/emptyDir/sizeLimit, value: 64Gi}
