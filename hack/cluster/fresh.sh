# For a suite that needs a test cluster of its own. Source it from the top of the checkout.
# shellcheck shell=bash

cluster=hack/cluster/cluster.sh

# fresh_cluster IMAGE_ARCHIVE...: starts an empty cluster with those images and the stand-ins.
# It sets the script's EXIT trap, which takes the cluster down.
fresh_cluster() {
  local archive
  if $cluster exec true 2>/dev/null; then
    echo "$0: a test cluster is running already, and is not this test's to delete" >&2
    exit 1
  fi
  $cluster install
  hack/cluster/stand-ins.sh
  trap '$cluster down' EXIT
  trap 'exit 130' INT TERM HUP
  $cluster up
  for archive; do $cluster load "$archive"; done
}
