#!/bin/sh
# Creates the namespace if it is missing, and waits until it serves requests. Safe to run again.
set -eu

for _ in $(seq 60); do
  temporal workflow count >/dev/null 2>&1 && exit 0
  # The server's port opens before it is ready, and a new namespace takes some seconds to be known.
  temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1 ||
    temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 720h ||
    true
  sleep 2
done

echo "Namespace $TEMPORAL_NAMESPACE is not ready. See: docker compose logs temporal" >&2
exit 1
