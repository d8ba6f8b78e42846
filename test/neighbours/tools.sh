# The neighbours' programs, for hack/with-tools.sh, which sources this.
# shellcheck shell=bash disable=SC2154

# Leaves the programs in $NEIGHBOURS/bin, and links to their modules, which hold their manifests, in $NEIGHBOURS/source.
need_neighbours() {
  local argocd=3.4.3 module=${tools%/bin/tools}/test/neighbours/programs name package
  local operator=github.com/prometheus-operator/prometheus-operator
  local for_keda=(github.com/olekukonko/tablewriter@v0.0.5 github.com/prometheus/{client_golang@v1.23.2,common@v0.66.1,prometheus@v0.304.2})
  NEIGHBOURS=$tools/neighbours-$(cat "$module"/{go.mod,cert-manager/main.go,../tools.sh} | cksum | cut -d' ' -f1)
  export NEIGHBOURS
  mkdir -p "$NEIGHBOURS"/{bin,source}

  build_neighbour cert-manager ./cert-manager
  build_neighbour cloudnative-pg github.com/cloudnative-pg/cloudnative-pg/cmd/manager
  for name in {helm,kustomize,source}-controller; do build_neighbour "$name" "github.com/fluxcd/$name"; done
  build_neighbour keda github.com/kedacore/keda/v2/cmd/operator "${for_keda[@]}"
  build_neighbour keda-adapter github.com/kedacore/keda/v2/cmd/adapter "${for_keda[@]}"
  build_neighbour prometheus-operator $operator/cmd/operator $operator/pkg/{apis/monitoring,client}@v0.93.0
  build_neighbour prometheus-config-reloader $operator/cmd/prometheus-config-reloader

  for package in cert-manager/cert-manager cloudnative-pg/cloudnative-pg fluxcd/{helm,kustomize,source}-controller kedacore/keda/v2 \
    prometheus-operator/prometheus-operator; do
    link_module "$module" "github.com/$package"
  done
  link_module / github.com/argoproj/argo-cd/v3@v$argocd

  # Debian's Prometheus cannot discover pods.
  (from_conda prometheus prometheus=2.34.0 && from_conda argocd argocd-cli=$argocd) || die "install micromamba, for Prometheus and Argo CD's CLI"
  ln -sf "$tools"/conda/{prometheus/bin/prometheus,argocd/bin/argocd} "$NEIGHBOURS/bin"
}

# build_neighbour NAME PACKAGE [MODULE@VERSION]...: with those versions, where another neighbour needs one that is too new for it.
build_neighbour() {
  local pin copy=$NEIGHBOURS/go.mod
  [[ ! -x $NEIGHBOURS/bin/$1 ]] || return 0
  echo "Building $1" >&2
  cp "$module"/go.{mod,sum} "$NEIGHBOURS"
  for pin in "${@:3}"; do go mod edit -replace "${pin%@*}=$pin" "$copy"; done
  CGO_ENABLED=0 go -C "$module" build -modfile "$copy" -mod=mod -ldflags='-s -w' -o "$NEIGHBOURS/bin/$1" "$2"
}

# link_module DIR MODULE: the link is named after the repository.
link_module() {
  go -C "$1" mod download "$2"
  ln -sfn "$(go -C "$1" list -m -f '{{.Dir}}' "$2")" "$NEIGHBOURS/source/$(cut -d/ -f3 <<<"$2")"
}
