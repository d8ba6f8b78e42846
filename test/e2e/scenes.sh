#!/usr/bin/env bash
# The life of a pipeline under traffic. run.sh starts this on the test cluster's network.
# Arguments name the scenes to play, by default all. SHORT=1 has fewer devices,
# and leaves out Kafka and three more rounds of stopping brokers.
set -euo pipefail
# shellcheck source=steps.sh
source test/e2e/steps.sh
# shellcheck source=fleet_view.sh
source test/e2e/fleet_view.sh
# shellcheck source=console.sh
source test/e2e/console.sh
short=${SHORT-} missed=''
devices=${DEVICES:-$( ((short)) && echo 600 || echo 3000)}

install() {
  scene "Install by kustomize, and apply a pipeline in a restricted namespace"
  make --no-print-directory --silent deploy IMG=drover:dev >/dev/null
  k create namespace $namespace
  k label namespace $namespace pod-security.kubernetes.io/enforce=restricted
  await 60 "the namespace" k get serviceaccount default
  sed "s/DEVICES/$devices/" test/e2e/pipeline.yaml | k apply -f -
  sed 's/POSTGRES_IMAGE/postgres:local/' hack/demo/postgres.yaml | k apply -f -
  k wait --for condition=Ready --timeout 3m pod/fleet-db
  sql 'CREATE ROLE app LOGIN; GRANT CREATE ON SCHEMA public TO app'
  set_password 'first p@ss/word'
  await_ready
  d status
}

go_to_three() {
  scene "Go from one queue server to three, under messages and commands"
  local brokers attempts
  k wait --for condition=QueueAtRisk --timeout 1m ingestpipeline/sales
  allow_commands
  d issue steady --out "$work/steady"
  start_fleet 100 --prefix steady-
  brokers=$(lives broker)
  change '{"queue": {"managed": {"replicas": 3}}}'
  command_devices -prefix carried- -devices 50 -over 30s -stay 10s -timeout 5m
  await 300 "the queue to be on three servers" queue_is_safe
  await_ready

  # These gates were told of the first server only.
  kubectl cordon node
  k delete pod sales-queue-0 --grace-period 1
  await 120 "the two new servers to take a message" publish steady
  kubectl uncordon node
  stop_fleet
  attempts=$(jq '.timeline[(.readySeconds | ceil):] | map(.attempts) | add' "$work/report.json")
  [[ $attempts == 0 && $brokers == "$(lives broker)" ]] || die "devices made $attempts attempts to connect, or a broker restarted"
}

queue_is_safe() { [[ $(status_of 'conditions[*].type') != *QueueAtRisk* ]]; }

rolling_restart() {
  scene "Restart three brokers under $devices publishing devices, and commands"
  allow_commands
  start_commands -devices 48 -commands 1 -over 1s -stay 10s
  start_fleet "$devices" --interval 5s
  local began=$SECONDS
  restart_brokers
  stop_commands
  await_fleet
  echo "All were online again after $((SECONDS - began)) s"
  stop_fleet
  local attempts failures
  read -r attempts failures < <(jq -r '.timeline[(.readySeconds | ceil):] | "\(map(.attempts) | add) \(map(.failures) | add)"' "$work/report.json")
  echo "$failures of $attempts attempts were refused or failed"
  ((attempts >= devices * 9 / 10)) || die "the restart did not move the fleet"
  # A machine that is short of CPU refuses too, so the other scenes are still worth playing.
  ((failures * 100 < attempts)) || missed="1% or more of attempts were refused in the restart; the load average was $(cut -d' ' -f1 /proc/loadavg)"
}

send_commands() {
  allow_commands
  if ((!short)); then
    scene "Restart three brokers while 1000 devices that keep dropping are sent 20 commands or more each"
    start_commands -prefix dropping- -devices 1000 -over 60s -stay 30s
    restart_brokers
    stop_commands
  fi

  # A reconnection would hide a broker's failure to notice a command.
  scene "Send commands to devices that stay"
  command_devices -prefix staying- -devices 500 -commands 2 -over 0s -stay 10000h -timeout 3m
  change '{"topics": {"commands": null}, "backends": null}'
  await_ready
}

route_messages() {
  scene "Add the sample's routes to the running pipeline"
  local before routes
  before=$(lives broker; lives worker)
  routes=$(k create --dry-run=client -o json -f config/samples/routes/vending.yaml | jq -c .spec.routes)
  change "{\"routes\": $routes}"
  await_ready
  d issue vending --out "$work/vending"
  await 180 "the workers to have the routes" sql 'SELECT FROM sales, readings, doors, dumps'
  await 180 "a resent sale to make one row" sale_is_stored_once
  publish vending readings/fridge '{"readings": [{"c": 4.5}, {"c": "5"}]}'
  publish vending door $'\xa1\x64open\xf5'
  publish vending dump $'\x01\xfe'
  publish vending sale '{"id": "bad", "sku": "cola", "cents": 2.5}'
  await 60 "the routed rows" sql_gives 't' "SELECT (SELECT sum(celsius) = 9.5 FROM readings WHERE sensor = 'fridge') AND (SELECT open FROM doors)
    AND (SELECT raw = '\x01fe' FROM dumps) AND (SELECT reason LIKE '%column cents%' FROM messages_rejected)"
  [[ $before == "$(lives broker; lives worker)" ]] || die "a pod restarted"
  sql 'DELETE FROM messages_rejected'
  change '{"routes": null}'
  await_ready
}

# Brokers get the routes in their own time, so each try is a new sale. The last message shows that both copies have been handled.
sale_is_stored_once() {
  local sku=sku-$RANDOM
  for _ in 1 2; do publish vending sale "{\"id\": \"$sku\", \"sku\": \"$sku\", \"cents\": \"250\"}"; done
  publish vending sale "{\"sku\": \"$sku-end\", \"cents\": 0}"
  (await 30 "the sales" sql_gives 1 "SELECT count(*) FROM sales WHERE sku = '$sku-end'") &&
    sql_gives 250 "SELECT sum(cents) FROM sales WHERE sku = '$sku'"
}

scale() {
  if ((!short)); then
    scene "Scale out"
    change '{"broker": {"replicas": 4}, "workers": {"replicas": 2}}'
    await_ready
  fi
  scene "Scale in"
  change '{"broker": {"replicas": 2}, "workers": {"replicas": 1}}'
  one_at_a_time await_ready
  await_fleet
}

rotate_credentials() {
  scene "Rotate the authority and the server certificate, and revoke a device"
  local before serial
  before=$(lives broker; lives provisioner; lives worker) serial=$(served_serial)
  d issue early --out "$work/early"
  d issue stolen --out "$work/stolen"
  publish stolen
  enrol_gives stolen 200 || die "a device cannot enrol"

  openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=own -keyout "$work/own.key" -out "$work/own.crt" 2>/dev/null
  k create secret tls own --cert "$work/own.crt" --key "$work/own.key"
  k create configmap stolen --from-literal ids=stolen
  change '{"devices": {"authorityRef": {"name": "own"}, "revokedRefs": [{"name": "stolen"}]}, "broker": {"hostnames": ["sales-mqtt.e2e.svc", "sales-mqtt.e2e.svc.cluster.local", "192.0.2.1"]}}'
  await_ready
  d issue late --out "$work/late"
  await 180 "the new authority to be trusted" publish late
  await 180 "the new server certificate" serves_other_than "$serial"
  await 180 "the gate to refuse the revoked device" not publish stolen
  await 180 "the provisioner to refuse it" enrol_gives stolen 403
  publish early
  change '{"broker": {"hostnames": null}}'

  scene "Rotate the database's password"
  set_password second
  sql "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE usename = 'app'" >/dev/null
  await_new_rows
  await_ready
  [[ $before == "$(lives broker; lives provisioner; lives worker)" ]] || die "a pod restarted"
}

kill_pods() {
  scene "Take one of the queue's three pods away"
  kubectl cordon node # so that it stays away
  k delete pod sales-queue-0 --grace-period 1
  await 120 "two queue pods to take a message" publish early
  kubectl uncordon node

  scene "Kill each other kind of pod"
  kubectl -n drover-system delete pods --all --grace-period 1 --wait=false
  k delete pods "$(of worker)" --grace-period 1 --wait=false
  k delete pods "$(of provisioner)" --grace-period 1 --wait=false
  k delete pod sales-broker-0 --grace-period 1
  await 240 "every pod to work again" d status
  await_fleet
}

upgrade() {
  scene "Upgrade the operator, by Helm"
  local before
  before=$(lives broker)
  make --no-print-directory --silent undeploy >/dev/null
  helm install drover charts/drover -n drover-system --set image.tag=next,crds.install=false --wait --timeout 3m >/dev/null
  k wait --for condition=UpgradePending --timeout 3m ingestpipeline/sales
  await_ready
  [[ $before == "$(lives broker)" ]] || die "the upgrade rolled a broker unasked"
  ((!short)) || return 0

  scene "Approve the brokers' upgrade"
  change "{\"broker\": {\"approvedUpgrade\": \"$(status_of pendingUpgrade)\"}}"
  one_at_a_time await_ready
  [[ $(k get pods "$(of broker)" -o 'jsonpath={.items[*].spec.containers[0].image}') == 'drover:next drover:next' ]] || die "the brokers were not upgraded"
}

no_pods() { [[ -z $(k get pods -l iot.drover.dev/pipeline=sales -o name) ]]; }

delete_and_apply() {
  scene "Add three nodes"
  hack/cluster/nodes.sh join --no-policies bin/drover{,-next}-image.tar

  scene "Delete the pipeline with messages in its queue, and apply it again with its brokers on those nodes"
  local key
  key=$(d keys early)
  sql "ALTER ROLE app NOLOGIN; SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE usename = 'app'" >/dev/null
  d issue queued --out "$work/queued"
  publish queued
  k get ingestpipeline sales -o json | jq '{apiVersion, kind, metadata: {name: "sales"}, spec}
    | .spec.broker.pod = {nodeSelector: {fleet: "true"}, tolerations: [{key: "fleet", operator: "Exists"}]}' >"$work/pipeline.json"
  k delete ingestpipeline sales
  await 360 "the pods to go" no_pods
  sql 'ALTER ROLE app LOGIN'
  k apply -f "$work/pipeline.json"
  await_ready
  await 120 "the queued message" queued_is_stored
  [[ $key == "$(d keys early)" ]] || die "the enrolment key changed"
  publish early
  not publish stolen 2>/dev/null || die "a revoked device is back"
}

queued_is_stored() { [[ $(sql "SELECT count(*) FROM messages WHERE device_id = 'queued'") == 1 ]]; }

drain_node() {
  scene "Drain a broker's node"
  local node
  await_fleet
  node=$(node_of sales-broker-0)
  one_at_a_time kubectl drain "$node" --delete-emptydir-data --timeout 6m >/dev/null
  await 240 "the broker to run on another node" runs_elsewhere sales-broker-0 "$node"
  await 180 "the record to show each device online once" sql_gives "$fleet_size" \
    "SELECT count(*) FROM messages_devices WHERE device_id LIKE 'enrolled-%' AND online AND connections = 1"
}

runs_elsewhere() { k wait --for condition=Ready --timeout 0 "pod/$1" && [[ $(node_of "$1") != "$2" ]]; }

enrol_fleet() {
  scene "Enrol 200 devices, which publish through all that follows"
  start_fleet 200 --enrol --prefix enrolled-
}

count_rows() {
  scene "Count the rows"
  stop_fleet
}

use_kafka() {
  ((!short)) || return 0
  scene "Run another pipeline on Kafka, and kill a broker and its worker"
  k delete ingestpipeline sales
  pipeline=events
  start_kafka
  k apply -f test/e2e/kafka-pipeline.yaml
  await_ready
  start_fleet 200 --prefix kafka-
  k delete pods "$(of worker)" --grace-period 1 --wait=false
  k delete pod events-broker-0 --grace-period 1
  await 240 "every pod to work again" d status
  stop_fleet
}

tutorial() {
  scene "Follow the tutorial"
  # The commands are the page's own. Only the images differ, since this cluster can pull none.
  local top=$PWD
  sed -e 's/postgres:15/postgres:local/' -e '/^  policyRef:/a\  images: {mosquitto: "eclipse-mosquitto:local"}' docs/tutorial.md >"$work/tutorial.md"
  (cd "$work" && PATH=$top/bin:$(dirname "$PAHO_PYTHON"):$PATH timeout 10m "$top/test/docs/play.sh" tutorial.md \
    'Describe the fleet' 'Write a device' 'Apply the manifest' 'Connect the device' 'Clean up') ||
    die "the tutorial failed: $(kubectl -n tutorial get ingestpipelines,pods --request-timeout 10s 2>&1)"
}

(($#)) || set -- install go_to_three rolling_restart send_commands route_messages enrol_fleet scale rotate_credentials open_console kill_pods close_console see_fleet upgrade delete_and_apply drain_node count_rows tutorial use_kafka
for name; do $name; done
[[ -z $missed ]] || die "$missed"
scene "Passed"
