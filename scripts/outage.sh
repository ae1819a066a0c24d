#!/bin/sh
# Sends points through the relay while the service is down, and checks that none is lost.
# The service is the relay's embedded emulator, so no account is needed.
set -eu
now=2026-05-11T12:00:00Z
log=$(mktemp)
trap 'rm -f "$log"' EXIT

echo "Sending points through the relay, while the service is down for 5 seconds:"
bin/tsgate serve --dry-run --now $now --fault unavailable,for=5s --shutdown-timeout 20s --log-format text -- \
  sh -c "bin/tsgate write --insecure --endpoint \$TSGATE_GRPC_ENDPOINT --project demo-project --now $now examples/shop.otlp.jsonl" 2>&1 |
  tee "$log"
grep -q 'relay stopped" points=20 written=20 ' "$log"
echo "All 20 points were written once the service was back. None was lost."
