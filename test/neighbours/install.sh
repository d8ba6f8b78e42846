# How scenes.sh starts the neighbours. CloudNativePG, KEDA and the Prometheus Operator run in pods, from their own
# manifests. Flux and cert-manager run beside the cluster, as its administrator.
# shellcheck shell=bash disable=SC2154

source=$NEIGHBOURS/source

apply() { kubectl apply --server-side "$@" >/dev/null; }
await_crds() { kubectl wait --for condition=Established --timeout 2m crd --all >/dev/null; }
await_deployments() { kubectl -n "$1" wait --for condition=Available --timeout 5m deployment --all >/dev/null; }

# beside NAME COMMAND...: it ends with the cluster.
beside() { setsid -f "${@:2}" </dev/null &>"$state/$1.log"; }

# Applies a neighbour's manifests with the images of images.sh, and without what a busy machine cannot meet.
apply_local() {
  sed -E -e 's#[a-z.]+\.io/[a-z-]+/([a-z-]+):(v?[0-9.]+|main|latest)$#\1:local#' -e 's/imagePullPolicy: Always/imagePullPolicy: Never/' |
    kubectl create --dry-run=client --validate=false -o json -f - |
    jq 'if .kind == "Deployment" then .spec.template.spec.containers[] |= del(.resources, .livenessProbe, .startupProbe) end' | apply -f -
}

start_flux() {
  local name
  kubectl create namespace flux-system >/dev/null
  for name in source kustomize helm; do apply -f "$source/$name-controller/config/crd/bases"; done
  await_crds
  mkdir "$state/artifacts"
  flux_controller source --storage-path "$state/artifacts" --storage-addr 127.0.0.1:9090 --storage-adv-addr 127.0.0.1:9090
  flux_controller kustomize
  flux_controller helm
}

flux_controller() {
  beside "$1-controller" env RUNTIME_NAMESPACE=flux-system "$NEIGHBOURS/bin/$1-controller" --metrics-addr 0 --health-addr 0 --requeue-dependency 2s "${@:2}"
}

# Flux needs Git's smart protocol. The repository has this checkout's manifests.
start_git() {
  mkdir -p "$repository" "$state/www/cgi-bin"
  cp -r charts config examples "$repository"
  git -C "$repository" init -qb main
  commit "Add Drover"
  ln -s "$(git --exec-path)/git-http-backend" "$state/www/cgi-bin/git"
  beside git env GIT_PROJECT_ROOT="$state" GIT_HTTP_EXPORT_ALL=1 busybox httpd -f -p 127.0.0.1:9418 -h "$state/www"
}

start_cert_manager() {
  apply -f "$source/cert-manager/deploy/crds"
  await_crds
  beside cert-manager "$NEIGHBOURS/bin/cert-manager"
}

start_cloudnative_pg() {
  local version
  version=$(readlink "$source/cloudnative-pg")
  kubectl create namespace cnpg-system --save-config >/dev/null
  kubectl -n cnpg-system create configmap cnpg-controller-manager-config --from-literal "POSTGRES_IMAGE_NAME=$(cat bin/neighbours-postgres-image)" >/dev/null
  apply_local <"$source/cloudnative-pg/releases/cnpg-${version##*@v}.yaml"
}

start_keda() { kubectl kustomize "$source/keda/config/minimal" | apply_local; }
start_prometheus_operator() { apply_local <"$source/prometheus-operator/bundle.yaml"; }
