#!/usr/bin/env bash
# One Kubernetes node, for private network, mount, PID and UTS namespaces. It starts in its working
# folder, makes no cgroup and changes no setting of the host's kernel. See node.py for the variables.
set -eu
mkdir log cni kernel
hostname node
mount -t tmpfs none /run
mount -t tmpfs none /var/lib
mount --bind log /var/log
for folder in /sys/fs/cgroup/*/ /sys/fs/cgroup; do mount -o remount,bind,ro "$folder" || true; done
# The kubelet writes these unless it reads that they are so already.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
  kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
  real=/proc/sys/${setting%=*} shown=kernel/$(basename "${setting%=*}")
  echo "${setting#*=}" > "$shown"
  if [[ -e $real ]]; then mount --bind "$shown" "$real"; fi
done
mount --make-rshared /

start() { "$@" &> "log/$1" & }

start etcd --data-dir=etcd --unsafe-no-fsync --listen-peer-urls=http://127.0.0.1:2380 \
  --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379
start kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address="$NODE" \
  --tls-cert-file=certificate --tls-private-key-file=key --token-auth-file=tokens \
  --authorization-mode=RBAC --service-cluster-ip-range="$SERVICES" --service-account-issuer=node \
  --service-account-key-file=key --service-account-signing-key-file=key \
  --kubelet-preferred-address-types=InternalIP

# Rootless mode lets runc go without cgroups.
printf '#!/bin/sh\nexec runc --rootless=true "$@"\n' > runc && chmod +x runc
cat > cni/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": "$PODS", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
cat > containerd.toml <<END
version = 2
root = "$IMAGES"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.monitor.v1.cgroups",
  "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "$PAUSE"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true
cni = {bin_dir = "$PLUGINS", conf_dir = "$PWD/cni"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {BinaryName = "$PWD/runc"}
END
start containerd --config containerd.toml
until ctr version &> /dev/null; do sleep 0.5; done
# The store outlives a node, so that only new layers are unpacked. Its containers must not.
ctr --namespace k8s.io containers list --quiet | xargs -r ctr --namespace k8s.io containers delete
for layout in $LAYOUTS; do tar --create --directory "$layout" . | ctr --namespace k8s.io images import -; done

until kubectl get --raw /readyz &> /dev/null; do sleep 0.5; done
start kube-controller-manager --kubeconfig=kubeconfig --leader-elect=false --secure-port=0 \
  --root-ca-file=certificate --service-account-private-key-file=key --flex-volume-plugin-dir=flex
start kube-scheduler --kubeconfig=kubeconfig --leader-elect=false --secure-port=0
cat > kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
clusterDNS: [$NODE]
clusterDomain: cluster.local
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
enforceNodeAllocatable: []
evictionHard: {memory.available: 1Mi}
failCgroupV1: false
failSwapOn: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: $PWD/flex
END
start kubelet --config=kubelet.yaml --kubeconfig=kubeconfig --root-dir="$PWD/kubelet" \
  --cert-dir=pki --node-ip="$NODE"
start kube-proxy --kubeconfig=kubeconfig --proxy-mode=nftables --conntrack-max-per-core=0 \
  --oom-score-adj=0
cat > Corefile <<END
. {
  bind $NODE
  kubernetes cluster.local {
    kubeconfig kubeconfig node
  }
}
END
start coredns
wait -n
tail --lines=5 log/kube* log/co* log/etcd
