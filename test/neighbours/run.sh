#!/usr/bin/env bash
# Plays scenes.sh in a new test cluster, and takes the cluster down again.
# `make verify-neighbours` builds what this needs. See docs/design/development.md.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=../../hack/cluster/fresh.sh
source hack/cluster/fresh.sh

fresh_cluster bin/drover-image.tar
test/neighbours/images.sh
$cluster exec test/neighbours/scenes.sh "$@"
