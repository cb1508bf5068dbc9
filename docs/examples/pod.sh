#!/bin/sh
# An integration test against a real Redis, which it finds by name on a network with no way out.
set -eu
trap '{ kern rm -f example-redis; kern pod rm example-test; } >/dev/null' EXIT

kern pod create example-test --no-outbound >/dev/null
kern box example-redis --image redis:7 -d --rm --pod example-test --network-alias cache >/dev/null

kern box --image redis:7 --pod example-test --timeout 30 -- sh -c '
	until redis-cli -h cache ping >/dev/null 2>&1; do sleep 0.1; done
	redis-cli -h cache incrby visits 42'

# Prints:
#   42
