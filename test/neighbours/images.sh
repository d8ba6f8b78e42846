#!/usr/bin/env bash
# Gives the running test cluster the images that the examples and the neighbours' manifests name.
set -euo pipefail
umask 022
cluster=hack/cluster/cluster.sh bin=$NEIGHBOURS/bin
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

$cluster tag drover:dev registry.example.com/drover:v0.1.0
$cluster tag eclipse-mosquitto:local "$(sed -n 's/^const DefaultMosquittoImage = "\(.*\)"/\1/p' internal/operator/resources/pipeline.go)"

# image NAME:TAG ENTRYPOINT ARGUMENT...
image() { $cluster image "$1" --once --config "{\"User\": \"65532\", \"Entrypoint\": [\"$2\"]}" "${@:3}"; }

image cloudnative-pg:local /manager "$bin/cloudnative-pg":{/manager,"/operator/manager_$(go env GOARCH)"}
image keda:local /keda "$bin/keda:/keda"
image keda-metrics-apiserver:local /keda-adapter "$bin/keda-adapter:/keda-adapter"
for name in prometheus prometheus-operator prometheus-config-reloader; do
  image $name:local /bin/$name "$bin/$name:/bin/$name"
done

# CloudNativePG runs PostgreSQL as user 26, and reads the version from the tag.
echo 'postgres:x:26:26::/:/bin/sh' >"$tmp/passwd"
major=$(find /usr/lib/postgresql -path '*/bin/postgres' | cut -d/ -f5 | sort -n | tail -n 1)
pg=/usr/lib/postgresql/$major
mapfile -t modules < <(find "$pg/lib" -maxdepth 1 -name '*.so' ! -name 'llvmjit*')
$cluster image "postgresql:$major" --once --shell "$tmp/passwd:/etc/passwd" "$pg/bin" "${modules[@]}" "/usr/share/postgresql/$major" /usr/share/zoneinfo \
  --config "{\"Env\": [\"PATH=/bin:$pg/bin\"]}"
echo "postgresql:$major" >bin/neighbours-postgres-image
