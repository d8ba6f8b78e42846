#!/usr/bin/env bash
# Plays scenes.sh in a new test cluster with three more nodes, and takes the cluster down again.
# `make verify-nodes` builds what this needs. See docs/design/development.md.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=../../hack/cluster/fresh.sh
source hack/cluster/fresh.sh

hack/cluster/nodes.sh install
go run ./hack/image -binary "$RELEASED_BIN/drover" -arch "$(go env GOARCH)" -tag drover:released -out bin/drover-released-image.tar
fresh_cluster bin/drover{,-released}-image.tar
$cluster exec hack/cluster/nodes.sh join bin/drover{,-released}-image.tar
$cluster exec test/nodes/scenes.sh "$@"
