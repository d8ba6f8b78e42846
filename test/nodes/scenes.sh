#!/usr/bin/env bash
# A fleet behind a load balancer, on three nodes that fail. run.sh starts this on the test cluster's network.
# Arguments name the scenes to play, by default all. The first must be install or upgrade.
set -euo pipefail
# shellcheck source=../e2e/steps.sh
source test/e2e/steps.sh
nodes=hack/cluster/nodes.sh devices=300 fleets=0

has_condition() { [[ " $(status_of 'conditions[*].type') " == *" $1 "* ]]; }
broker_nodes() { k get pods "$(of broker)" -o json | jq -r '.items[] | select(any(.status.conditions[]?; .type == "Ready" and .status == "True")).spec.nodeName'; }

apply_pipeline() {
  k create namespace $namespace
  k label namespace $namespace pod-security.kubernetes.io/enforce=restricted
  await 60 "the namespace" k get serviceaccount default
  k apply -f test/nodes/pipeline.yaml
  sed 's/POSTGRES_IMAGE/postgres:local/' hack/demo/postgres.yaml | k apply -f -
  k wait --for condition=Ready --timeout 3m pod/fleet-db
  sql 'CREATE ROLE app LOGIN; GRANT CREATE ON SCHEMA public TO app'
  set_password first
}

balance() {
  await 120 "the Service" k get service sales-mqtt
  $nodes balance $namespace sales-mqtt
  await 60 "the load balancer's address" has_address
  await_ready
  await 120 "a certificate for that address" serves_address
}

has_address() { [[ $(status_of endpoint) == [0-9]* ]]; }

# The load balancer takes its nodes in turn, so three tries reach every broker.
serves_address() {
  local endpoint
  endpoint=$(status_of endpoint)
  for _ in 1 2 3; do
    { timeout 20 openssl s_client -connect "$endpoint" </dev/null 2>/dev/null || true; } | openssl x509 -noout -checkip "${endpoint%:*}" | grep -q 'does match' || return
  done
}

# begin: a new fleet, spread evenly over the brokers, and devices that are sent commands until finish.
begin() {
  prefix=fleet$((++fleets))-$RANDOM-
  start_commands -mqtt "$(status_of endpoint)" -prefix "commanded-$prefix" -devices 24 -commands 1 -over 2s -stay 30s
  start_fleet $devices --interval 4s --keep-alive 20s --prefix "$prefix"
}

# recorded CONDITION: the record has that of every device in the fleet.
recorded() { sql_gives $devices "SELECT count(*) FROM messages_devices WHERE device_id LIKE '$prefix%' AND $1"; }
await_presence() { await 180 "the record to show each device online once" recorded 'online AND connections = 1'; }

# finish PERCENT: fails if a message is lost or doubled, a command is lost, the record of who is online is wrong, no device moved,
# more than PERCENT were ever away together, or a quarter tried to connect in one second.
finish() {
  local away attempts peak
  await_presence
  stop_commands
  stop_fleet
  await 180 "the record to show them offline" recorded 'NOT online AND connections = 0'
  read -r away attempts peak < <(jq -r '.devices as $all | .timeline[(.readySeconds | ceil):] | .[:(map(.online) | rindex($all)) + 1]
    | "\($all - (map(.online) | min)) \(map(.attempts) | add) \(map(.attempts) | max)"' "$work/report.json")
  echo "At most $away of $devices devices were away together. They made $attempts attempts, at most $peak in a second"
  ((attempts > 0)) || die "no device moved"
  ((away * 100 <= $1 * devices)) || die "over $1% of the fleet was away at once"
  ((peak * 4 < devices)) || die "a quarter of the fleet tried to connect at once"
}

install() {
  scene "Install on nodes of which two are half full, and put a load balancer in front"
  local service
  make --no-print-directory --silent deploy IMG=drover:dev >/dev/null
  for node in node{2,3}; do
    kubectl run "ballast-$node" --image pause:local --override-type strategic --overrides '{"spec": {"nodeName": "'"$node"'",
      "containers": [{"name": "ballast-'"$node"'", "resources": {"requests": {"cpu": "'$(($(nproc) * 500))'m"}}}]}}'
  done
  apply_pipeline
  await 300 "the status to ask for an address" ready_reason_is AddressPending
  [[ -z $(status_of endpoint) ]] || die "devices are given an endpoint before the load balancer has one"
  balance
  [[ $(k get pods "$(of queue)" -o json | jq '[.items[].spec.nodeName] | unique | length') == 3 ]] || die "the queue's servers share a node"
  kubectl delete pods ballast-node{2,3}

  scene "Delete the pipeline, and apply it again"
  service=$(k get service sales-mqtt -o 'jsonpath={.metadata.uid} {.status}')
  k delete ingestpipeline sales --cascade=foreground --timeout 6m
  k apply -f test/nodes/pipeline.yaml
  await_ready
  [[ $service == "$(k get service sales-mqtt -o 'jsonpath={.metadata.uid} {.status}')" ]] || die "the load balancer's address went with the pipeline"
  await 120 "a certificate for that address" serves_address
  allow_commands
}

ready_reason_is() { [[ $(status_of 'conditions[?(@.type=="Ready")].reason') == "$1" ]]; }

upgrade() {
  scene "Install the last release, and upgrade it under $devices devices"
  local before
  git archive "${RELEASED_BIN##*-}" config hack/manifests.sh | tar -x -C "$work"
  "$work/hack/manifests.sh" drover:released | kubectl apply --server-side -f - >/dev/null
  kubectl wait --for condition=Established --timeout 1m crd --all >/dev/null
  apply_pipeline
  balance
  allow_commands
  begin
  before=$(lives broker)
  make --no-print-directory --silent deploy IMG=drover:dev >/dev/null
  k wait --for condition=UpgradePending --timeout 3m ingestpipeline/sales
  await_ready
  [[ $before == "$(lives broker)" ]] || die "the upgrade rolled a broker unasked"
  [[ -z $(k get service sales-mqtt -o 'jsonpath={.metadata.ownerReferences}') ]] || die "the load balancer would go with the pipeline"
  change "{\"broker\": {\"approvedUpgrade\": \"$(status_of pendingUpgrade)\"}}"
  one_at_a_time await_ready
  finish 30
}

is_stopping() { [[ $(k get pod "$1" -o 'jsonpath={.metadata.deletionTimestamp}') ]]; }

restart_again() {
  await 300 "the second broker to drain" is_stopping sales-broker-0
  [[ $(k rollout restart statefulset/sales-broker 2>&1) == *"a rollout is under way"* ]] || die "a restart was let into a rollout"
}

rollout() {
  scene "Roll two brokers behind the load balancer and a caching DNS"
  begin
  restart_again &
  local again=$!
  restart_brokers
  wait $again
  await_ready
  finish 30
}

three_brokers() {
  change '{"broker": {"replicas": 3}}'
  await_ready
  not has_condition QueueSharesNode || die "the queue's servers share a node"
}

# probe NAME COMPONENT: a pod on one of the three nodes, labelled as that part of the pipeline.
probe() {
  k run "$1" --image eclipse-mosquitto:local --labels "iot.drover.dev/pipeline=sales,app.kubernetes.io/component=$2" --override-type strategic --overrides '{"spec": {
    "nodeName": "node1", "terminationGracePeriodSeconds": 1, "securityContext": {"runAsNonRoot": true, "runAsUser": 1, "seccompProfile": {"type": "RuntimeDefault"}},
    "containers": [{"name": "'"$1"'", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}]}}' --command -- sleep 900
  k wait --for condition=Ready --timeout 2m "pod/$1"
}

# reaches PROBE PART PORT open|closed: for every pod of the part, and so within a node and between nodes.
reaches() {
  local addresses got
  addresses=$(k get pods "$(of "$2"),app.kubernetes.io/managed-by=drover" -o 'jsonpath={.items[*].status.podIP}')
  got=$(k exec "$1" -- sh -c "for ip in ${addresses:?}; do (nc -w 2 \$ip $3 -e true && echo open || echo closed) & done; wait" | sort -u)
  echo "$got"
  [[ $got == "$4" ]]
}

expect() { await 60 "$2's port $3 to be $4 to $1" reaches "$@"; }

policies() {
  scene "Try the NetworkPolicies"
  probe stranger other
  probe like-a-worker worker
  expect stranger broker 8883 open
  expect stranger broker 8884 open
  expect stranger provisioner 8443 open
  for part in broker queue worker provisioner; do expect stranger $part 8080 open; done
  expect like-a-worker queue 4222 open
  expect like-a-worker queue 6222 closed
  expect stranger queue 4222 closed
  expect stranger worker 8885 closed
  expect stranger queue 6222 closed
  change '{"networkPolicies": {"adminNamespaces": ["drover-system"]}}'
  for part in broker queue worker provisioner; do expect stranger $part 8080 closed; done
  change '{"workers": {"replicas": 2}}' # Ready again only if the operator reaches the admin ports
  await_ready
  change '{"workers": {"replicas": 1}, "networkPolicies": {"adminNamespaces": null, "enabled": false}}'
  expect stranger queue 6222 open
  expect stranger worker 8885 open
  change '{"networkPolicies": null}'
  expect stranger queue 6222 closed
  k delete pods stranger like-a-worker
  await_ready
}

drain() {
  scene "Drain each node in turn"
  three_brokers
  begin
  for node in node{1,2,3}; do
    kubectl drain "$node" --delete-emptydir-data --timeout 5m >/dev/null
    kubectl uncordon "$node"
    await_ready
  done
  finish 15
}

# queue_leader: the server that last became the leader of the stream of messages.
queue_leader() {
  k logs "$(of queue)" --prefix --timestamps --tail -1 | grep -i "new stream leader for '.* > DROVER_INGEST'" | sort -k 2,2 | tail -n 1 | cut -d/ -f2
}

all_brokers_off() { [[ $(broker_nodes | grep -cvx "$1") == 3 ]]; }

# get_by_without NODE UNDO: the pipeline must work with nobody's help, and again once the node is back.
get_by_without() {
  await 240 "the status to name the lost queue server" has_condition NodeLost
  await 240 "three brokers on the other nodes" all_brokers_off "$1"
  await 300 "every device to be stored again" all_stored_since "$(sql 'SELECT now()')"
  command_devices -mqtt "$(status_of endpoint)" -prefix "staying-$prefix" -devices 8 -commands 2 -over 0s -stay 10000h -timeout 3m
  await_presence
  $nodes "$2" "$1"
  await 300 "every pod to work again" d status
  not has_condition NodeLost || die "the node is back, and the status says that it is lost"
}

all_stored_since() { sql_gives $devices "SELECT count(DISTINCT device_id) FROM messages WHERE device_id LIKE '$prefix%' AND received_at > '$1'"; }

# spread_brokers: one on each node, which the scheduler does not restore by itself.
spread_brokers() {
  three_brokers
  [[ $(broker_nodes | sort -u | wc -l) == 3 ]] || { k delete pods "$(of broker)" && await 300 "the brokers" all_brokers_off none; }
  [[ $(broker_nodes | sort -u | wc -l) == 3 ]] || die "the brokers share a node"
  await_ready
}

kill_node() {
  scene "Kill the worker's node in the middle of a transaction, and boot it again"
  local node
  spread_brokers
  begin
  node=$(k get pods "$(of worker)" -o 'jsonpath={.items[0].spec.nodeName}')
  sql 'BEGIN; LOCK messages IN SHARE MODE; SELECT pg_sleep(300)' &>/dev/null &
  await 60 "the worker to wait in a COPY" sql_gives t "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'relation' AND query LIKE 'COPY%'"
  $nodes kill "$node"
  sql "SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE wait_event = 'PgSleep'" >/dev/null
  get_by_without "$node" start
  finish 45
}

cut_node() {
  scene "Cut off the node of the queue's leader, and heal it"
  local node
  spread_brokers
  begin
  node=$(node_of "$(queue_leader)")
  $nodes cut "$node"
  get_by_without "$node" heal
  finish 45
}

(($#)) || set -- upgrade rollout policies kill_node cut_node drain
for name; do $name; done
scene "Passed"
