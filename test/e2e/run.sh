#!/usr/bin/env bash
# Plays scenes.sh in a new test cluster, and takes the cluster down again.
# `make test-e2e` builds what this needs. See docs/design/development.md.
set -euo pipefail
cd "$(dirname "$0")/../.."
# shellcheck source=../../hack/cluster/fresh.sh
source hack/cluster/fresh.sh

fresh_cluster bin/drover{,-next}-image.tar
$cluster exec test/e2e/scenes.sh
