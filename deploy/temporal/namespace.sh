#!/bin/sh
# Creates the namespace, or brings its retention up to date. The control worker registers the search attributes.
set -eu

namespace=${TEMPORAL_NAMESPACE:-default}
verb=create
if temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1; then verb=update; fi
temporal operator namespace "$verb" --namespace "$namespace" --retention "$RETENTION"
