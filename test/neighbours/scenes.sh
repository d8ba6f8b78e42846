#!/usr/bin/env bash
# The files in examples/, with the programs that they are written for. run.sh starts this on the test cluster's network.
# Arguments name the scenes to play, by default all. Every scene needs start, all after flux need flux, and KEDA's need prometheus.
set -euo pipefail
# shellcheck source=../e2e/steps.sh
source test/e2e/steps.sh
# shellcheck source=install.sh
source test/neighbours/install.sh
# shellcheck source=queues.sh
source test/neighbours/queues.sh
# The repository and the logs outlast a run.
namespace=fleet state=$PWD/bin/neighbours repository=$state/drover database_url=''
sample=$repository/config/samples/iot_v1alpha1_ingestpipeline.yaml

f() { kubectl -n flux-system "$@"; }
gives() { [[ $("${@:2}") == "$1" ]]; }
database() { k get cluster fleet-db -o "jsonpath={.status.$1}"; }
sql() { k exec "$(database currentPrimary)" -c postgres -- psql -qtA -d fleet -v ON_ERROR_STOP=1 -c "$1"; }
rows_above() { (($(sql 'SELECT count(*) FROM sales') > $1)); }
await_new_rows() { await 180 "new rows" rows_above "$(sql 'SELECT count(*) FROM sales')"; }
all_lives() { for part in broker provisioner queue worker; do lives $part; done; }

start() {
  scene "Start Flux, CloudNativePG and cert-manager"
  rm -rf "$state" && mkdir "$state"
  start_cloudnative_pg
  start_git
  start_flux
  start_cert_manager
}

chart() {
  scene "Install the chart with its default values"
  helm install drover charts/drover -n drover-system --create-namespace --wait --timeout 3m >/dev/null
  operator_works
  helm uninstall drover -n drover-system --wait >/dev/null
  delete_crds

  scene "Install the chart as Flux's HelmRelease"
  from_git examples/flux/{source,operator-helm}.yaml | apply -f -
  f wait --for condition=Ready --timeout 3m helmrelease/drover
  operator_works
  f delete helmrelease drover
  not kubectl -n drover-system get deployment drover-operator 2>/dev/null || die "the operator outlived its HelmRelease"
  delete_crds
}

operator_works() {
  apply -n default -f config/samples/iot_v1alpha1_reconnectpolicy.yaml
  kubectl -n default wait --for condition=Ready --timeout 2m reconnectpolicy/dispensers
}

# It fails if uninstalling took the CRDs along.
delete_crds() {
  kubectl -n default delete reconnectpolicy dispensers >/dev/null
  kubectl delete crd {ingestpipelines,reconnectpolicies}.iot.drover.dev >/dev/null
}

# from_git FILE...: those manifests, with this test's repository in place of Drover's.
from_git() { sed -s -e '1i ---' -e 's|https://github.com/drover-iot|http://127.0.0.1:9418/cgi-bin/git|' "$@"; }

commit() {
  git -C "$repository" add --all
  git -C "$repository" -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit -qm "$1"
}

# reconcile KIND/NAME: as `flux reconcile` does.
reconcile() {
  local now=$EPOCHREALTIME
  f annotate --overwrite --field-manager flux-client-side-apply "$1" "reconcile.fluxcd.io/requestedAt=$now" >/dev/null
  f wait --for "jsonpath={.status.lastHandledReconcileAt}=$now" --timeout 5m "$1" >/dev/null
}

# push MESSAGE SED_SCRIPT: commits that change to the pipeline, and has Flux fetch it.
push() {
  sed -i "$2" "$sample"
  commit "$1"
  reconcile gitrepository/drover
}

flux_says() { f get kustomization "$1" -o 'jsonpath={.status.conditions[?(@.type=="Ready")].message}' | tee /dev/stderr | grep -q "$2"; }
pipeline_is_ready() { k get ingestpipeline sales -o json | jq -e '.status.observedGeneration == .metadata.generation and any(.status.conditions[]; .type == "Ready" and .status == "True")'; }

# Flux must not call a commit applied before the pipeline is ready.
await_flux() {
  await 480 "Flux to apply the commit" flux_says fleet "^Applied revision: .*$(git -C "$repository" rev-parse HEAD)"
  pipeline_is_ready >/dev/null || die "Flux did not wait for the pipeline"
}

# drift KUSTOMIZATION: prints the objects that Flux had to change, when asked to apply the same commit again.
drift() {
  local seen
  seen=$(wc -l <"$state/kustomize-controller.log")
  reconcile "kustomization/$1"
  tail -n +$((seen + 1)) "$state/kustomize-controller.log" | jq -Rrn --arg name "$1" '
    [inputs | fromjson? | select(.name == $name).output // {} | to_entries[]] |
    if length == 0 then "nothing was applied" else .[] | select(.value != "unchanged").key end'
}

no_drift() {
  local name changed
  for name; do
    changed=$(drift "$name")
    [[ -z $changed ]] || die "Flux found drift in $name: $changed"
  done
}

flux() {
  scene "Have Flux install the operator, a database and a pipeline"
  await_deployments cnpg-system
  kubectl kustomize examples/flux | from_git | apply -f -
  await_flux
  d issue first --out "$work/first"
  publish first
  await 60 "the first row" rows_above 0

  scene "Commit a pipeline that stalls, and then one that works"
  push "Ingest nothing" 's|ingest: .*|ingest: ["nothing/#"]|'
  await 120 "Flux to report the stall" flux_says fleet "failed early.*IngestPipeline/fleet/sales"
  # The autoscaler will own workers.replicas. A device that is moved for balance would count as disturbed.
  push "Ingest alarms too" 's|ingest: .*|ingest: ["devices/+/telemetry/#", "devices/+/alarms"]|; /^  workers:/,+1d; s/^  broker:/&\n    balance: None/'
  await_flux
  gives 1 status_of workers || die "the commit did not reach the workers"

  scene "Look for drift"
  no_drift drover fleet
  change '{"broker": {"approvedUpgrade": "abcdef12"}}'
  gives IngestPipeline/fleet/sales drift fleet || die "Flux did not notice a field that was set by hand"
  gives '' k get ingestpipeline sales -o 'jsonpath={.spec.broker.approvedUpgrade}' || die "Flux left that field"
}

argocd() {
  scene "Run Argo CD's health check on the live objects"
  kubectl create namespace argocd
  apply -f "$source/argo-cd/manifests/crds/application-crd.yaml"
  await_crds
  apply --dry-run=server -k examples/argocd
  kubectl -n argocd create configmap argocd-cm
  kubectl -n argocd patch configmap argocd-cm --patch-file examples/argocd/health-patch.yaml -o yaml >"$work/argocd-cm.yaml"

  await_health reconnectpolicy/dispensers Healthy
  await_health ingestpipeline/sales Healthy
  change '{"topics": {"ingest": ["nothing/#"]}}'
  await_health ingestpipeline/sales Degraded
  reconcile kustomization/fleet
  change '{"policyRef": {"name": "missing"}}'
  await_health ingestpipeline/sales 'Progressing.*missing'
  change '{"policyRef": {"name": "dispensers"}, "suspend": true}'
  await_health ingestpipeline/sales Suspended
  change '{"suspend": null}'
  await_health ingestpipeline/sales Healthy
}

await_health() { await 120 "Argo CD to call $1 $2" has_health "$@"; }
has_health() {
  k get "$1" -o yaml >"$work/object.yaml"
  "$NEIGHBOURS/bin/argocd" admin settings resource-overrides health "$work/object.yaml" --argocd-cm-path "$work/argocd-cm.yaml" |
    tee /dev/stderr | tr '\n' ' ' | grep -q "STATUS: $2"
}

cloudnative_pg() {
  scene "Switch the database over, under 100 devices"
  local before old
  await_database
  start_fleet 100 --interval 500ms --prefix database-
  before=$(all_lives) old=$(database currentPrimary)
  await_new_rows
  # As `kubectl cnpg promote` does.
  k get cluster fleet-db -o json | jq '{status: {targetPrimary: (.status.instanceNames - [.status.currentPrimary])[0],
    targetPrimaryTimestamp: (now | todate | sub("Z"; ".000000Z")), phase: "Switchover in progress"}}' |
    k patch cluster fleet-db --subresource status --type merge --patch-file /dev/stdin
  await_new_primary "$old"
  await_database

  scene "Kill the primary"
  old=$(database currentPrimary)
  k delete pod "$old" --grace-period 1 --wait=false
  await_new_primary "$old"
  stop_undisturbed_fleet "$before"
}

await_database() { await 480 "three healthy instances" gives 'Cluster in healthy state 3' database 'phase} {.status.readyInstances'; }
primary_is_not() { [[ $(database currentPrimary) != "$1" ]] && sql_gives f 'SELECT pg_is_in_recovery()'; }
await_new_primary() {
  await 300 "another primary" primary_is_not "$1"
  await_new_rows
}

# stop_undisturbed_fleet LIVES: also fails if a device had to connect again, or one of the pipeline's pods restarted.
stop_undisturbed_fleet() {
  local attempts
  stop_fleet
  attempts=$(jq '.timeline[(.readySeconds | ceil):] | map(.attempts) | add' "$work/report.json")
  [[ $attempts == 0 && $1 == "$(all_lives)" ]] || die "devices made $attempts attempts to connect, or a pod restarted"
}

cert_manager() {
  scene "Take the certificates from cert-manager"
  local before
  f patch kustomization fleet --type merge -p '{"spec": {"path": "./examples/cert-manager"}}'
  reconcile kustomization/fleet
  await_flux
  await 180 "cert-manager's certificate to be served" serves_secret
  d issue early --out "$work/early"
  from_device_ca early || die "the device's certificate is not from cert-manager's CA"
  await 120 "cert-manager's device CA to be trusted" publish early

  scene "Renew both CAs and the server certificate, under 100 devices"
  start_fleet 100 --enrol --prefix renewed-
  before=$(all_lives)
  renew fleet-server-ca
  renew fleet-server
  renew fleet-device-ca
  await 180 "the renewed certificate to be served" serves_secret
  d issue late --out "$work/late"
  from_device_ca late || die "the device's certificate is not from the renewed CA"
  not from_device_ca early || die "the device CA kept its key"
  await 120 "the renewed device CA to be trusted" publish late
  # This device has the old server CA, and a certificate from the old device CA.
  publish early
  enrol_gives early 200 || die "a device with the old server CA cannot enrol"
  stop_undisturbed_fleet "$before"
}

certificate() { k get secret "$1" -o 'jsonpath={.data.tls\.crt}' | base64 -d | openssl x509; }
from_device_ca() { openssl verify -CAfile <(certificate fleet-device-ca) "$work/$1/tls.crt" &>/dev/null; }

# renew CERTIFICATE: as `cmctl renew` does.
renew() {
  local revision
  revision=$(k get certificate "$1" -o 'jsonpath={.status.revision}')
  k patch certificate "$1" --subresource status --type json -p '[{"op": "add", "path": "/status/conditions/-",
    "value": {"type": "Issuing", "status": "True", "reason": "ManuallyTriggered"}}]' >/dev/null
  k wait --for "jsonpath={.status.revision}=$((revision + 1))" --timeout 2m "certificate/$1"
}

# Every broker and provisioner must serve it.
serves_secret() {
  local wanted addresses address
  wanted=$(certificate fleet-server) || return
  addresses=$(k get pods "$(of broker)" -o 'jsonpath={range .items[*]}{.status.podIP}:8883 {end}')
  addresses+=$(k get pods "$(of provisioner)" -o 'jsonpath={range .items[*]}{.status.podIP}:8443 {end}')
  [[ $addresses == *:8883*:8443* ]] || return
  for address in $addresses; do
    [[ $({ timeout 20 openssl s_client -connect "$address" </dev/null 2>/dev/null || true; } | openssl x509) == "$wanted" ]] || return
  done
}

prometheus() {
  scene "Have Prometheus scrape through the PodMonitors"
  start_prometheus_operator
  start_keda # which takes a while, and is needed next
  await_crds
  kubectl kustomize examples/prometheus |
    sed 's/^  serviceAccountName: prometheus/&\n  image: prometheus:local\n  version: v2.34.0\n  scrapeInterval: 5s\n  evaluationInterval: 5s/' | apply -f -
  await 300 "every pod to be scraped" all_scraped
  await 60 "the rules" gives "$(grep -c -- '- alert:' config/monitoring/alerts.yaml)" healthy_rules
  gives '' query 'ALERTS{alertstate="firing"}' alertname || die "an alert fires for a healthy pipeline"

  scene "Have the database refuse a message, and an alert fire"
  sql "ALTER TABLE sales ADD CONSTRAINT not_refused CHECK (device_id <> 'refused') NOT VALID"
  d issue refused --out "$work/refused"
  publish refused
  await 180 "the alert" gives DroverMessagesRejected query 'ALERTS{alertstate="firing", namespace="fleet", pipeline="sales"}' alertname
}

ask_prometheus() { curl -sSfG --max-time 20 "http://prometheus-operated.monitoring.svc:9090/api/v1/$1" "${@:2}"; }
# query PROMQL LABEL: prints that label of each result.
query() { ask_prometheus query --data-urlencode "query=$1" | jq -r --arg name "$2" '[.data.result[].metric[$name]] | sort[]'; }
healthy_rules() { ask_prometheus rules | jq '[.data.groups[].rules[] | select(.health == "ok")] | length'; }

all_scraped() {
  diff <(query 'up{component != ""} == 1' pod) <(kubectl get pods -A -l app.kubernetes.io/name=drover -o json | jq -r '[.items[].metadata.name] | sort[]')
}

keda() {
  scene "Have KEDA scale the workers on a backlog"
  local example
  for example in examples/keda/*.yaml; do apply -n fleet --dry-run=server -f "$example"; done
  kubectl wait --for condition=Available --timeout 5m apiservice/v1beta1.external.metrics.k8s.io
  k apply -f examples/keda/managed.yaml
  k wait --for condition=Ready --timeout 2m scaledobject/sales-workers
  push "Slow the workers down" 's/^  database:/  workers: {maxRowsPerSecond: 1}\n&/'
  await_flux
  d issue slow --out "$work/slow"
  await 120 "the workers to slow down" is_paced
  gives 1 status_of workers || die "there are more workers than one, with no backlog"

  # 45 MiB, which is three workers' worth.
  head -c 128K /dev/urandom >"$work/payload"
  d issue bulky --out "$work/bulky"
  send bulky -f "$work/payload" --repeat 360
  await 180 "three workers" gives 3 status_of workers
  no_drift fleet
  push "Let the workers run" '/^  workers:/d'
  await_flux
  await 180 "the backlog to be stored" sql_gives 360 "SELECT count(*) FROM sales WHERE device_id = 'bulky'"
  gives 3 status_of workers || die "a commit undid the scaling"
  k delete -f examples/keda/managed.yaml
}

# send DEVICE FLAG...: like publish, for many messages.
send() {
  timeout 240 mosquitto_pub -h "$pipeline-mqtt.fleet.svc" -p 8883 --cafile "$work/$1/ca.crt" --cert "$work/$1/tls.crt" --key "$work/$1/tls.key" \
    -q 1 -t "devices/$1/telemetry/x" "${@:2}"
}

# Workers make that table at their first paced write.
is_paced() { publish slow && sql 'SELECT FROM sales_pace'; }

prune() {
  scene "Have Flux prune the fleet and the operator, and apply them again"
  local before
  d issue shipped --out "$work/shipped"
  before=$(retained)
  f get kustomizations -o json | jq '.items[] | {apiVersion, kind, metadata: {name: .metadata.name}, spec}' >"$work/kustomizations.json"
  f delete kustomization fleet
  await 360 "the pipeline's pods to go" gives '' k get pods -l iot.drover.dev/pipeline=sales -o name
  f delete kustomization drover
  kubectl wait --for delete --timeout 3m namespace/drover-system
  diff <(echo "$before") <(retained) || die "Flux pruned something that a fleet depends on"

  f create -f "$work/kustomizations.json"
  await_flux
  publish shipped
  await 60 "the shipped device's row" sql_gives 1 "SELECT count(*) FROM sales WHERE device_id = 'shipped'"
}

# Lists what must outlast the pipeline.
retained() {
  {
    k get -o json namespace/fleet crd/{ingestpipelines,reconnectpolicies}.iot.drover.dev cluster/fleet-db secret/sales-{ca,server-ca,enrolment,queue-auth,trust}
    k get -o json pvc
    k get -o json secrets -l controller.cert-manager.io/fao
  } | jq -r '.items[].metadata | "\(.name) \(.uid) \(.deletionTimestamp)"'
}

(($#)) || set -- start chart flux argocd cloudnative_pg cert_manager prometheus keda keda_kafka keda_rabbitmq prune
for name; do $name; done
scene "Passed"
