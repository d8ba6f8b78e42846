# What scenes.sh is made of.
# shellcheck shell=bash

namespace=e2e pipeline=sales drover=$PWD/bin/drover work=$(mktemp -d)
database_url=postgres://fleet:demo@fleet-db.$namespace.svc/fleet
fleet_pid='' kafka_pid='' console_pid='' sender_pid=''

scene() { printf '\n==> %4ds  %s\n' $SECONDS "$*"; }
die() { echo "e2e: $*" >&2; exit 1; }
k() { kubectl -n $namespace "$@"; }
d() { "$drover" "$1" --pipeline $pipeline -n $namespace "${@:2}"; }
sql() { k exec fleet-db -- psql -qtA -U fleet -v ON_ERROR_STOP=1 -c "$1"; }
change() { k patch ingestpipeline $pipeline --type merge -p "{\"spec\": $1}"; }
status_of() { k get ingestpipeline $pipeline -o "jsonpath={.status.$1}"; }
await_ready() { k wait --for condition=Ready --timeout 5m ingestpipeline/$pipeline; }
of() { echo "--selector=iot.drover.dev/pipeline=$pipeline,app.kubernetes.io/component=$1"; }
# lives PART: changes when one of its pods is replaced or restarted.
lives() { k get pods "$(of "$1")" -o 'jsonpath={.items[*].metadata.uid} {.items[*].status.containerStatuses[*].restartCount}'; }
sql_gives() { [[ $(sql "$2") == "$1" ]]; }
node_of() { k get pod "$1" -o 'jsonpath={.spec.nodeName}'; }
not() { ! "$@"; }

cleanup() {
  local status=$?
  for pid in $fleet_pid $kafka_pid $console_pid; do kill "$pid" 2>/dev/null || true; done
  if ((status)); then
    k get ingestpipelines,pods --request-timeout 10s || true
    k events --types Warning --request-timeout 10s | tail -n 20 || true
    kubectl -n drover-system logs deployment/drover-operator --request-timeout 10s | grep -v '"INFO"' | tail || true
    tail -n 5 "$work/progress" || true
  fi >&2
  rm -rf "$work"
}
trap cleanup EXIT

# await SECONDS WHAT COMMAND...: repeats COMMAND until it succeeds.
await() {
  local end=$((SECONDS + $1))
  until "${@:3}" &>"$work/last"; do
    ((SECONDS < end)) || die "gave up waiting for $2: $(cat "$work/last")"
    sleep 0.5
  done
  [[ -z ${TRACE-} ]] || printf '    %4ds  %s\n' $SECONDS "$2"
}

# start_kafka: one real node beside the cluster, at the address that kafka.properties gives.
start_kafka() {
  local java=(java -Xmx384m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$KAFKA_JARS/*")
  { cat test/e2e/kafka.properties; echo "log.dirs=$work/kafka"; } >"$work/kafka.properties"
  "${java[@]}" kafka.tools.StorageTool format --config "$work/kafka.properties" --cluster-id DroverDroverDroverDrog &>"$work/kafka.log"
  "${java[@]}" kafka.Kafka "$work/kafka.properties" &>>"$work/kafka.log" &
  kafka_pid=$!
}

# set_password PASSWORD: the Secret has separate keys, as a managed database gives them.
set_password() {
  sql "ALTER ROLE app PASSWORD '$1'"
  k create secret generic app --from-literal host=fleet-db --from-literal username=app \
    --from-literal "password=$1" --from-literal dbname=fleet --dry-run=client -o yaml | k apply -f -
}

# start_fleet DEVICES FLAG...: returns once all are online.
start_fleet() {
  fleet_size=$1
  rm -f "$work/online"
  "$drover" fleet --pipeline $pipeline -n $namespace --devices "$@" --duration 25m --wait 3m --verify -o json \
    --database-url "$database_url" --ready-file "$work/online" \
    >"$work/report.json" 2>"$work/progress" &
  fleet_pid=$!
  await 240 "the fleet to connect" test -e "$work/online"
}

all_online() { d status -o json | jq -e --argjson n "$fleet_size" '[.members[] | select(.stage == "broker").report.connections] | add >= $n'; }
await_fleet() { await 240 "the fleet to return" all_online; }

# stop_fleet fails if an acknowledged message is missing from the table, or doubled.
stop_fleet() {
  await_fleet
  kill -TERM "$fleet_pid"
  wait "$fleet_pid" || die "the fleet's check failed: $(tail -n 3 "$work/progress")"
  fleet_pid=''
  jq -r '"\(.acknowledged) of \(.published) messages acknowledged, \(.rowsStored) rows, \(.missing) missing, \(.doubled) doubled"' "$work/report.json"
}

rows_above() { (($(sql 'SELECT count(*) FROM messages') > $1)); }
await_new_rows() { await 120 "new rows" rows_above "$(sql 'SELECT count(*) FROM messages')"; }

# publish DEVICE [SUBTOPIC PAYLOAD]: sends one message with the credentials that `drover issue` wrote.
publish() {
  timeout 20 mosquitto_pub -h sales-mqtt.$namespace.svc -p 8883 --cafile "$work/$1/ca.crt" --cert "$work/$1/tls.crt" \
    --key "$work/$1/tls.key" -q 1 -t "devices/$1/telemetry/${2:-x}" -m "${3:-1}"
}

# enrol DEVICE: prints the provisioner's HTTP status for its derived key.
enrol() {
  curl -sS --max-time 20 -o /dev/null -w '%{http_code}' --cacert "$work/$1/ca.crt" \
    -H "Authorization: Bearer $(d keys "$1" | cut -d, -f2)" "$(status_of provisionerURL)/v1/devices/$1/config"
}
enrol_gives() { [[ $(enrol "$1") == "$2" ]]; }

served_serial() {
  # The handshake fails for want of a client certificate, but not before the server has shown its own.
  { timeout 20 openssl s_client -connect sales-mqtt.$namespace.svc:8883 </dev/null 2>/dev/null || true; } | openssl x509 -noout -serial
}
serves_other_than() { [[ $(served_serial) =~ ^serial= && $(served_serial) != "$1" ]]; }

# one_at_a_time COMMAND...: runs COMMAND, and fails if two brokers were ever stopping together.
one_at_a_time() {
  "$@" &
  local command=$! stopping
  while kill -0 $command 2>/dev/null; do
    stopping=$(k get pods "$(of broker)" -o json | jq '[.items[] | select(.metadata.deletionTimestamp)] | length')
    ((stopping <= 1)) || die "$stopping brokers are stopping at once"
    sleep 2
  done
  wait $command
}

# kubectl rollout status may end early, since the operator raises the partition while a pod is unready.
rolled() {
  k get statefulset $pipeline-broker -o json | jq -e '.status.observedGeneration == .metadata.generation and
    .status.currentRevision == .status.updateRevision and .status.readyReplicas == .spec.replicas'
}

restart_brokers() {
  k rollout restart statefulset/$pipeline-broker
  one_at_a_time await 600 "the rollout" rolled
}

# allow_commands: adds the topics and the backend that command_devices needs.
allow_commands() {
  change '{"topics": {"commands": ["devices/{id}/commands/#"]}, "backends": [{"name": "billing", "publish": ["devices/+/commands/#"]}]}'
  await_ready
  [[ -d $work/billing ]] || d issue billing --backend --out "$work/billing"
  mkdir -p "$work/ca"
  for file in crt key; do k get secret sales-ca -o "jsonpath={.data.tls\.$file}" | base64 -d >"$work/ca/tls.$file"; done
}

# command_devices FLAG...: fails if a command is lost, out of order or at the wrong device.
command_devices() {
  bin/e2e-commands -mqtt sales-mqtt.$namespace.svc:8883 -backend sales-backend.$namespace.svc:8884 \
    -authority "$work/ca" -credentials "$work/billing" "$@"
}

# start_commands FLAG...: returns once the devices have subscribed. Commands go on until stop_commands.
start_commands() {
  command_devices -while "$work/commanding" "$@" &
  sender_pid=$!
  await 240 "the commanded devices to subscribe" test -e "$work/commanding"
}

stop_commands() {
  rm "$work/commanding"
  wait "$sender_pid" || die "the commands' check failed"
}
