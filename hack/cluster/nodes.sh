#!/usr/bin/env bash
# Adds three nodes to the test cluster, with a caching DNS, enforced NetworkPolicies
# and a load balancer. The first node stays the control plane, and routes between the others.
set -euo pipefail
# shellcheck source=cluster.sh
source "$(dirname "$0")/cluster.sh"

usage() {
  cat >&2 <<'END'
usage: nodes.sh install                    get the programs (idempotent)
Under "cluster.sh exec", with N from 1 to 3:
       nodes.sh join [--no-policies] [IMAGE_ARCHIVE]...
                                           add node1, node2 and node3, with the taint and label "fleet";
                                           with --no-policies they enforce none, and need no install
       nodes.sh kill|start nodeN           pull its plug, or boot it again
       nodes.sh cut|heal nodeN             drop its packets in silence, or stop that
       nodes.sh balance NAMESPACE SERVICE  put HAProxy in front of a LoadBalancer Service
END
  exit 2
}

self=$(realpath "$0") extras=$dir/node-tools nodes=(node1 node2 node3)
kube_router=github.com/cloudnativelabs/kube-router/v2/cmd/kube-router@v2.1.0
# Node N has the pods 10.244.N.0/24, and reaches the first node over 10.240.N.0/24.
all_pods=10.244.0.0/16 dns_ip=10.240.0.53 balancer_ip=10.240.0.100

# HAProxy is unpacked, because installing it would start one.
install_extras() {
  hash ipset 2>/dev/null || { apt-get update -qq && apt-get install -qqy -o DPkg::Lock::Timeout=300 --no-install-recommends ipset; }
  mkdir -p "$extras"
  cd "$extras"
  [[ -x kube-router ]] || CGO_ENABLED=0 GOBIN=$extras go install $kube_router
  [[ ! -x usr/sbin/haproxy ]] || return 0
  set -- haproxy liblua5.3-0 libopentracing-c-wrapper0 libopentracing1
  apt-get download -qq "$@" 2>/dev/null || { apt-get update -qq && apt-get download -qq "$@"; }
  for deb in *.deb; do dpkg -x "$deb" . && rm "$deb"; done
}

# configure_node NAME: the first node's files, with this one's credentials and addresses.
configure_node() {
  local name=$1 own_ip=10.244.${1#node}.1 file
  mkdir -p "$name/cni" "$logs/$name"
  node_ip=$own_ip identity "$name-kubelet" "/CN=system:node:$name/O=system:nodes"
  for file in "$name-kubelet" proxy admin; do sed "s|127.0.0.1|$node_ip|" "$file.conf" >"$name/${file#"$name"-}.conf"; done
  sed -e "s|/kubelet\.|/$name-kubelet.|" -e "s|^clusterDNS: .*|clusterDNS: [$dns_ip]|" kubelet.yaml >"$name/kubelet.yaml"
  sed "s|$run/cni|$run/$name/cni|" containerd.toml >"$name/containerd.toml"
  sed "s|$pod_cidr|${own_ip%.1}.0/24|" cni/pods.conflist >"$name/cni/pods.conflist"
  cp resolv.conf "$name"
}

volumes() {
  for i in 1 2 3 4; do
    mkdir -p "$run/$1/volumes/$i"
    cat <<END
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: $1-$i}
spec:
  storageClassName: node-local
  capacity: {storage: 1Ti}
  accessModes: [ReadWriteOnce]
  local: {path: "$run/$1/volumes/$i"}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [$1]}]}]}}
END
  done
}

do_join() {
  if [[ ${1-} == --no-policies ]]; then touch "$run/no-policies" && shift; fi
  (($# == 0)) || realpath "$@" >"$run/node-images"
  cd "$run"
  printf '%s\n' "$images"/{pause,eclipse-mosquitto}_local.tar >>node-images
  ip address add "$dns_ip" dev lo
  # It caches as kubeadm's does.
  sed -e "s|bind .*|bind $dns_ip\n  cache 30|" -e 's|pods insecure|&\n    ttl 30|' Corefile >Corefile.caching
  setsid -f coredns -conf Corefile.caching </dev/null &>"$logs/coredns-caching.log"
  kube create -f - >/dev/null <<<'{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "node-local"},
    "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}'
  for name in "${nodes[@]}"; do
    configure_node "$name"
    volumes "$name" | kube create --validate=false -f - >/dev/null
    boot "$name"
  done
  for name in "${nodes[@]}"; do await_node "$name"; done
}

# boot NAME: a new link and network namespace, as after a loss of power. The node's files stay.
boot() {
  local name=$1 n=${1#node} group
  [[ ! -e $run/$name/pid ]] || die "$name is running"
  ip link delete "$name" 2>/dev/null || true
  ip netns delete "$name" 2>/dev/null || true
  ip netns add "$name"
  ip link add "$name" up type veth peer name eth0 netns "$name"
  ip address add "10.240.$n.1/24" dev "$name"
  ip route add "10.244.$n.0/24" via "10.240.$n.2"
  ip -n "$name" link set eth0 up
  ip -n "$name" address add "10.240.$n.2/24" dev eth0
  ip -n "$name" route add default via "10.240.$n.1"
  (
    for group in /sys/fs/cgroup/*/; do
      mkdir -p "$group$name"
      [[ $group != */cpuset/ ]] || for f in cpuset.{cpus,mems}; do cat "$group$f" >"$group$name/$f"; done
      echo $BASHPID >"$group$name/cgroup.procs"
    done
    exec setsid -f nsenter --net="/run/netns/$name" unshare --mount --pid --uts --ipc --cgroup --kill-child bash "$self" _init "$name"
  ) </dev/null &>>"$logs/$name/node.log"
}

await_node() {
  retry 300 test -e "$run/$1/ready" || die "$1 did not start, see $logs/$1: $(tail -n 3 "$logs/$1/node.log")"
}

# A node's init process.
init() {
  (($$ == 1)) || usage
  local name=$1 n=${1#node} archive
  cd "$run/$name"
  read -r pid _ </proc/self/stat && echo "$pid" >pid # still the first node's /proc
  logs=$logs/$name node_ip=10.244.$n.1
  seal
  hostname "$name"
  start() { "$@" &>>"/var/log/${1##*/}.log" & }

  start containerd --config containerd.toml
  retry 90 ctr version || die "containerd did not start"
  [[ -e loaded ]] || while read -r archive; do ctr -n k8s.io images import "$archive" >/dev/null; done <../node-images
  touch loaded
  start kubelet --kubeconfig kubelet.conf --config kubelet.yaml --node-ip "$node_ip" --node-labels fleet=true --register-with-taints fleet=true:NoSchedule
  retry 180 kubectl --kubeconfig admin.conf wait --for condition=Ready --timeout 0 "node/$name" || die "the node did not become ready"
  start kube-proxy --kubeconfig proxy.conf --cluster-cidr $all_pods --conntrack-max-per-core 0 --iptables-min-sync-period 0
  if [[ ! -e ../no-policies ]]; then
    start "$extras/kube-router" --kubeconfig admin.conf --run-router=false --run-service-proxy=false --service-cluster-ip-range $service_cidr
    retry 90 iptables -S KUBE-ROUTER-FORWARD || die "kube-router did not start"
  fi
  touch ready
  wait -n || true
  die "a component exited, see the other logs"
}

# drop -I|-D NAME: on arrival at either end, so that no sender gets an error.
drop() {
  iptables -t raw "$1" PREROUTING -i "$2" -j DROP
  nsenter --net="/run/netns/$2" iptables -t raw "$1" PREROUTING -i eth0 -j DROP
}

do_cut() { drop -I "$1"; }
do_heal() { drop -D "$1"; }

# The cut comes first, or the kernel would tell every peer that its connection has closed.
do_kill() {
  local pid group
  pid=$(cat "$run/$1/pid")
  grep -qs "/$1\$" "/proc/$pid/cgroup" || die "$1 is not running"
  do_cut "$1"
  kill -KILL "$pid"
  retry 60 test ! -e "/proc/$pid" || die "$1 did not stop"
  # A kubelet that boots would spend seconds on each container's leftover cgroup.
  for group in /sys/fs/cgroup/{freezer,*}/; do retry 60 remove_cgroup "$group$1" || die "processes remain in $group$1"; done
  rm -f "$run/$1"/{pid,ready}
}

do_start() {
  boot "$1"
  iptables -t raw -D PREROUTING -i "$1" -j DROP
  await_node "$1"
}

# Like a cloud's for externalTrafficPolicy Local: it asks kube-proxy which nodes have a ready pod,
# keeps the connections of a node that has none, and tries no second node.
do_balance() {
  local port node_port health_port name
  read -r port node_port health_port < <(kube -n "$1" get service "$2" -o 'jsonpath={.spec.ports[0].port} {.spec.ports[0].nodePort} {.spec.healthCheckNodePort}{"\n"}')
  [[ $health_port ]] || die "the Service needs the type LoadBalancer and externalTrafficPolicy Local"
  cat >"$run/haproxy.cfg" <<END
global
  maxconn 4000
  log stderr format short local0 notice
listen devices
  bind $balancer_ip:$port
  log global
  retries 0
  timeout connect 5s
  timeout client 350s
  timeout server 350s
  timeout check 5s
  option httpchk GET /healthz
  default-server send-proxy-v2 check port $health_port inter 1s fall 2 rise 1
END
  for name in "${nodes[@]}"; do echo "  server $name 10.244.${name#node}.1:$node_port"; done >>"$run/haproxy.cfg"
  ip address add "$balancer_ip" dev lo
  LD_LIBRARY_PATH=$(echo "$extras"/usr/lib/*-linux-gnu):$extras/usr/lib setsid -f "$extras/usr/sbin/haproxy" -f "$run/haproxy.cfg" </dev/null &>"$logs/haproxy.log"
  # With the mode Proxy, kube-proxy leaves the address to HAProxy.
  kube -n "$1" patch service "$2" --subresource status --type merge >/dev/null \
    -p "{\"status\": {\"loadBalancer\": {\"ingress\": [{\"ip\": \"$balancer_ip\", \"ipMode\": \"Proxy\"}]}}}"
}

case ${1-} in
install) install_extras ;;
join | balance | kill | start | cut | heal)
  [[ $1 == join || $1 == balance || ${2-} == node[123] ]] || usage
  # What follows changes routes and firewalls, so it must never run on the host's own network.
  grep -qsa 'cluster\.sh._node' /proc/1/cmdline || die "run this under 'cluster.sh exec'"
  exec nsenter -t 1 --mount --net --uts --ipc --cgroup --wdns="$PWD" \
    env -i PATH="$tools/bin:/usr/sbin:/usr/bin:/sbin:/bin" HOME="$run" CLUSTER_DIR="$dir" bash "$self" _inside "$@"
  ;;
_inside) "do_$2" "${@:3}" ;;
_init) init "$2" ;;
*) usage ;;
esac
