#!/usr/bin/env bash
# A real single-node Kubernetes for end-to-end tests, with no Docker and no
# registry, sealed in its own namespaces and cgroups. See docs/design/development.md.
# shellcheck disable=SC2016
set -euo pipefail

usage() {
  cat >&2 <<'END'
usage: cluster.sh install       get the programs (idempotent)
       cluster.sh up            start an empty cluster, unless one is running
       cluster.sh down          stop it and delete its data; images and logs stay
       cluster.sh exec CMD...   run CMD on the cluster's network, KUBECONFIG set
       cluster.sh load FILE     import an image archive into the running cluster
       cluster.sh tag OLD NEW   give an image in the running cluster another name
       cluster.sh image NAME:TAG [--shell] [--once] [--config JSON] [PATH[:DEST]]...
                                build an image from files on this machine;
                                with --once, for the running cluster alone
END
  exit 2
}

self=$(realpath "${BASH_SOURCE[0]}")
dir=$(realpath -m "${CLUSTER_DIR:-/var/cache/test-cluster}")
tools=$dir/tools images=$dir/images logs=$dir/logs run=$dir/running
cgroup=test-cluster-$(cksum <<<"$dir" | cut -d' ' -f1)

conda=("kubernetes-"{server,node,client}"=1.34.3" etcd=3.4.16 coredns=1.8.4 runc=1.4.1 cni-plugins=1.3.0)
# These addresses exist only inside the cluster's network namespace.
node_ip=10.244.0.1 pod_cidr=10.244.0.0/24 service_cidr=10.96.0.0/16 api_service_ip=10.96.0.1

die() { echo "cluster.sh: $*" >&2; exit 1; }
kube() { "$tools/bin/kubectl" --kubeconfig "$run/admin.conf" --cache-dir "$run/cache" "$@"; }

# retry SECONDS CMD...: repeat CMD until it succeeds.
retry() {
  local end=$((SECONDS + $1))
  until "${@:2}" &>/dev/null; do ((SECONDS < end)) || return 1; sleep 0.2; done
}

# Is the cluster running? Sets $pid to its init process. The cgroup check
# guards against a stale file whose process id has been reused.
running() { pid=$(cat "$run/pid" 2>/dev/null) && grep -qs "/$cgroup\$" "/proc/$pid/cgroup"; }

cmd_install() {
  if ! hash ip iptables openssl 2>/dev/null; then
    retry 300 apt-get update -qq || apt-get update -qq # another suite may hold apt's lock
    apt-get install -qqy -o DPkg::Lock::Timeout=300 --no-install-recommends iproute2 iptables openssl
  fi
  [[ $(cat "$tools/installed" 2>/dev/null) != "${conda[*]}" ]] || return 0
  rm -rf "$tools"
  mkdir -p "$dir" "$images"
  micromamba create -qy -p "$tools" -c conda-forge "${conda[@]}" jq
  # Unpacked, not installed: containerd's package would start a system service
  # and conflict with Docker's.
  mkdir "$tools/debian"
  (
    cd "$tools/debian"
    set -- containerd busybox-static catatonit
    apt-get download -qq "$@" 2>/dev/null || { apt-get update -qq && apt-get download -qq "$@"; }
    for deb in *.deb; do dpkg -x "$deb" . && rm "$deb"; done
    find . -path '*/bin/*' -type f -exec mv -t "$tools/bin" {} +
  )
  cmd_image pause:local --config '{"Entrypoint":["/pause","-P"],"User":"65535"}' "$tools/bin/catatonit:/pause"
  echo "${conda[*]}" >"$tools/installed"
}

# Writes a one-layer docker-archive that this and every later cluster loads.
cmd_image() (
  [[ ${1-} == *:* ]] || usage
  name=$1 config='{}' once='' tmp=$(mktemp -d "$dir/image.XXXXXX") root=$tmp/root
  shift
  trap 'rm -rf "$tmp"' EXIT
  umask 022
  mkdir -p "$root" && mkdir -m 1777 "$root/tmp"
  while (($#)); do
    case $1 in
    --config) config=$2 && shift ;;
    --once) once=1 ;;
    --shell)
      install -D "$tools/bin/busybox" "$root/bin/busybox"
      for applet in $("$tools/bin/busybox" --list); do
        [[ -e $root/bin/$applet ]] || ln -s busybox "$root/bin/$applet"
      done
      ;;
    *)
      src=${1%%:*} dest=$root/${1#*:}
      mkdir -p "$(dirname "$dest")"
      cp -RLT --remove-destination --preserve=mode,ownership "$src" "$dest"
      # Add the shared libraries that the copied programs and plugins link to.
      find -L "$src" -type f \( -perm /111 -o -name '*.so' \) -exec ldd {} + 2>/dev/null |
        sed -nE 's|^\t(.* => )?(/.*) \(0x.*|\2|p' | sort -u >>"$tmp/libs" || true
      ;;
    esac
    shift
  done
  [[ ! -s $tmp/libs ]] || sort -u "$tmp/libs" | while read -r lib; do install -D "$lib" "$root$lib"; done

  cd "$tmp"
  tar -C root --sort=name --mtime=@0 --numeric-owner -cf layer.tar .
  "$tools/bin/jq" -n --argjson config "$config" --arg arch "$(dpkg --print-architecture)" \
    --arg layer "sha256:$(sha256sum layer.tar | cut -d' ' -f1)" \
    '{os: "linux", architecture: $arch, config: $config, rootfs: {type: "layers", diff_ids: [$layer]}}' >config.json
  echo "[{\"Config\":\"config.json\",\"RepoTags\":[\"$name\"],\"Layers\":[\"layer.tar\"]}]" >manifest.json
  tar -cf image.tar manifest.json config.json layer.tar
  if [[ $once ]] || running; then cmd_load image.tar; fi
  [[ $once ]] || mv image.tar "$images/${name//[\/:]/_}.tar"
)

cmd_load() {
  (($# == 1)) || usage
  running || die "the cluster is not running"
  nsenter -t "$pid" --mount --net --pid "$tools/bin/ctr" -n k8s.io images import - <"$1" >/dev/null
}

cmd_tag() {
  (($# == 2)) || usage
  running || die "the cluster is not running"
  local ctr=(nsenter -t "$pid" --mount --net --pid "$tools/bin/ctr" -n k8s.io images) old new=$2
  # containerd puts a default registry in front of a bare name.
  old=$("${ctr[@]}" list --quiet | grep "/$1\$") || die "there is no image $1"
  [[ $new == */* ]] || new=${old%/*}/$new
  "${ctr[@]}" tag --force "$old" "$new" >/dev/null
}

# CMD shares the cluster's network and process namespaces, so `down` ends it too.
# It sees the host's files, except that resolv.conf names the cluster's DNS.
cmd_exec() {
  (($#)) || usage
  running || die "the cluster is not running"
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY
  export KUBECONFIG=$run/admin.conf KUBECACHEDIR=$run/cache NODE_IP=$node_ip PATH=$tools/bin:$PATH
  exec nsenter -t "$pid" --net --pid setpriv --pdeathsig TERM unshare --mount-proc \
    sh -c 'mount --bind "$0" /etc/resolv.conf && exec "$@"' "$run/resolv.conf" "$@"
}

# identity NAME SUBJECT: a key, a certificate (client and server) and a kubeconfig.
identity() {
  openssl req -x509 -CA ca.crt -CAkey ca.key -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
    -keyout "$1.key" -out "$1.crt" -subj "$2" -addext basicConstraints=CA:FALSE \
    -addext "subjectAltName=IP:127.0.0.1,IP:$node_ip,IP:$api_service_ip$(printf ',DNS:kubernetes%s' '' .default{,.svc{,.cluster.local}})" 2>/dev/null
  cat >"$1.conf" <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", certificate-authority: "$run/ca.crt"}}]
users: [{name: test, user: {client-certificate: "$run/$1.crt", client-key: "$run/$1.key"}}]
contexts: [{name: test, context: {cluster: test, user: test}}]
current-context: test
END
}

configure() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout ca.key -out ca.crt -subj /CN=test-cluster 2>/dev/null
  # The API server shows this to the servers of further APIs, such as an autoscaler's metrics.
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout front-proxy.key -out front-proxy.crt -subj /CN=front-proxy 2>/dev/null
  openssl genrsa -out service-accounts.key 2048
  identity admin /CN=admin/O=system:masters
  identity apiserver /CN=apiserver/O=system:masters
  identity kubelet /CN=system:node:node/O=system:nodes
  for name in controller-manager scheduler proxy; do identity $name /CN=system:kube-$name; done

  printf 'nameserver %s\nsearch svc.cluster.local cluster.local\noptions ndots:5\n' $node_ip >resolv.conf
  # No "forward": names outside the cluster do not resolve.
  cat >Corefile <<END
. {
  bind $node_ip
  errors
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $run/admin.conf test
    pods insecure
  }
}
END
  mkdir cni
  cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "$pod_cidr"}}]}
END
  cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "pause:local"
  restrict_oom_score_adj = true # lowering it needs CAP_SYS_RESOURCE
  disable_apparmor = true       # a profile would be loaded for the whole host
  cni = {bin_dir = "$tools/lib/cni", conf_dir = "$run/cni"}
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {x509: {clientCAFile: "$run/ca.crt"}}
tlsCertFile: $run/kubelet.crt
tlsPrivateKeyFile: $run/kubelet.key
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
clusterDNS: [$node_ip]
clusterDomain: cluster.local
resolvConf: ""
volumePluginDir: /var/lib/volume-plugins
failSwapOn: false
oomScoreAdj: 0
syncFrequency: 5s                      # how soon ConfigMap and Secret volumes follow
imageGCHighThresholdPercent: 100       # a deleted image could not be pulled again
evictionHard: {memory.available: 100Mi} # no evictions because the host's disk is full
END
}

# A default StorageClass over ready-made volumes. They are "local", not
# "hostPath", because only then does the kubelet apply fsGroup.
storage() {
  cat <<END
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: standard, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
END
  for i in $(seq "${CLUSTER_VOLUMES:-100}"); do
    mkdir -p "$run/volumes/$i"
    cat <<END
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local-$i}
spec:
  storageClassName: standard
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOnce]
  local: {path: "$run/volumes/$i"}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: Exists}]}]}}
END
  done
}

# Runs in the new namespaces: makes the host's kernel settings unreachable.
seal() {
  mount -t proc proc /proc
  hostname node

  # Sysctls are read-only, except net.*, which belong to this namespace. The
  # kubelet insists on six host-wide values, so it is shown files that hold them.
  mount --bind /proc/sys /proc/sys
  mount --bind /proc/sys/net /proc/sys/net
  mount -o remount,bind,ro /proc/sys
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    fake=$(mktemp "$run/sysctl.XXXXXX")
    echo "${setting#*=}" >"$fake"
    mount --bind "$fake" "/proc/sys/${setting%=*}"
  done

  # A read-only /sys in which the cluster's own cgroups appear as the roots.
  umount --lazy /sys
  mount -t sysfs -o ro sysfs /sys
  mount -t tmpfs tmpfs /sys/fs/cgroup
  # containerd notices OOM kills only if every v1 hierarchy is there, even systemd's.
  while IFS=: read -r _ controller _; do
    [[ -z $controller ]] || mount --mkdir -t cgroup -o "$controller" cgroup "/sys/fs/cgroup/${controller#name=}"
  done </proc/self/cgroup

  # Paths that the kubelet, containerd and the CNI plugins hard-code.
  mkdir -p lib
  mount --bind lib /var/lib
  mount --bind "$logs" /var/log
  mount --bind resolv.conf /etc/resolv.conf
  mount -t tmpfs tmpfs /run
  mount --make-rshared /

  # One bridge and no default route. The fixed MAC address would otherwise
  # change as pods come and go, leaving stale ARP entries in the others.
  ip link set lo up
  ip link add cni0 address 02:00:00:00:00:01 up type bridge
  ip address add "$node_ip/${pod_cidr#*/}" dev cni0
  ip route add $service_cidr dev cni0
  echo 1 | tee /proc/sys/net/{ipv4/ip_forward,bridge/bridge-nf-call-iptables} >/dev/null
}

# The cluster's init process. When it ends, the kernel ends everything else.
node() {
  (($$ == 1)) || usage
  cd "$run"
  read -r pid _ </proc/self/stat && echo "$pid" >pid # still the host's /proc
  seal
  start() { "$@" &>"/var/log/$1.log" & }
  await() { retry 90 "$@" || die "timed out: $*"; }

  start containerd --config containerd.toml
  start etcd --data-dir /var/lib/etcd --unsafe-no-fsync
  start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $node_ip \
    --service-cluster-ip-range $service_cidr --allow-privileged \
    --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction \
    --client-ca-file ca.crt --tls-cert-file apiserver.crt --tls-private-key-file apiserver.key \
    --kubelet-certificate-authority ca.crt --kubelet-preferred-address-types InternalIP \
    --kubelet-client-certificate apiserver.crt --kubelet-client-key apiserver.key \
    --proxy-client-cert-file front-proxy.crt --proxy-client-key-file front-proxy.key --requestheader-client-ca-file front-proxy.crt \
    --requestheader-username-headers X-Remote-User --requestheader-group-headers X-Remote-Group \
    --service-account-issuer https://kubernetes.default.svc.cluster.local \
    --service-account-key-file service-accounts.key --service-account-signing-key-file service-accounts.key
  await ctr version
  for archive in "$images"/*.tar; do ctr -n k8s.io images import "$archive" >/dev/null; done
  await kube get --raw /readyz

  start kube-controller-manager --kubeconfig controller-manager.conf --secure-port 0 --leader-elect=false \
    --use-service-account-credentials --root-ca-file ca.crt \
    --service-account-private-key-file service-accounts.key --flex-volume-plugin-dir /var/lib/volume-plugins
  start kube-scheduler --kubeconfig scheduler.conf --secure-port 0 --leader-elect=false
  start kubelet --kubeconfig kubelet.conf --config kubelet.yaml --node-ip $node_ip
  # The first zero stops kube-proxy from resizing the host-wide connection table.
  start kube-proxy --kubeconfig proxy.conf --cluster-cidr $pod_cidr --conntrack-max-per-core 0 --iptables-min-sync-period 0
  start coredns -conf Corefile
  storage | kube create --validate=false -f - >/dev/null

  await kube wait --for condition=Ready --timeout 0 node/node
  await kube get serviceaccount/default configmap/kube-root-ca.crt
  await kube --server https://kubernetes.default get --raw /readyz # DNS and Services work
  touch ready
  wait -n || true
  die "a component exited, see the other logs"
}

cmd_up() {
  if running && [[ -e $run/ready ]]; then return; fi
  [[ -e $tools/installed ]] || die "run 'cluster.sh install' first"
  [[ -d /sys/fs/cgroup/memory ]] || die "this needs cgroup v1"
  case $dir/ in /run/* | /var/lib/* | /var/log/*) die "CLUSTER_DIR cannot be under /run, /var/lib or /var/log" ;; esac
  cmd_down
  rm -rf "$logs" && mkdir "$logs" && mkdir -m 700 "$run"
  cd "$run"
  umask 022
  trap cmd_down EXIT
  configure

  # One new cgroup per v1 hierarchy, below the caller's, whose limits still apply.
  while IFS=: read -r _ controller path; do
    [[ $controller ]] || continue
    parent=/sys/fs/cgroup/${controller#name=}${path%/}
    echo "$parent/$cgroup" >>cgroups
    mkdir -p "$parent/$cgroup"
    [[ $controller != cpuset ]] || for f in cpuset.{cpus,mems}; do cat "$parent/$f" >"$parent/$cgroup/$f"; done
    # By default, the whole cluster would get as much CPU as one busy thread beside it.
    [[ ! -e $parent/$cgroup/cpu.shares ]] || echo 4096 >"$parent/$cgroup/cpu.shares"
  done </proc/self/cgroup
  (
    while read -r group; do echo $BASHPID >"$group/cgroup.procs"; done <cgroups
    exec env -i PATH="$tools/bin:/usr/sbin:/usr/bin:/sbin:/bin" HOME="$run" CLUSTER_DIR="$dir" \
      CLUSTER_VOLUMES="${CLUSTER_VOLUMES-}" \
      setsid unshare --net --mount --pid --uts --ipc --cgroup --kill-child bash "$self" _node
  ) </dev/null &>"$logs/node.log" &
  until [[ -e ready ]]; do
    kill -0 $! 2>/dev/null || die "failed to start, see $logs: $(tail -n 3 "$logs/node.log")"
    sleep 0.2
  done
  trap - EXIT
}

remove_cgroup() {
  [[ -d $1 ]] || return 0
  # A container caught frozen cannot die until it is thawed.
  find "$1" -name freezer.state -exec sh -c 'echo THAWED | tee "$@"' - {} +
  find "$1" -depth -type d -exec rmdir {} +
}

cmd_down() {
  if running; then kill -KILL "$pid"; fi
  if [[ -e $run/cgroups ]]; then
    while read -r group; do
      retry 60 remove_cgroup "$group" || die "processes remain in $group"
    done < <(grep /freezer/ "$run/cgroups" || true; cat "$run/cgroups") # thaw first
  fi
  rm -rf --one-file-system "$run"
}

[[ ${BASH_SOURCE[0]} == "$0" ]] || return 0 # nodes.sh uses the functions

case ${1-} in
install | up | down | exec | load | tag | image)
  ((EUID == 0)) || die "must run as root"
  "cmd_$1" "${@:2}"
  ;;
_node) node ;;
*) usage ;;
esac
