#!/bin/sh
# Restart the boxes that fail their health checks, which kern does not do by itself. The for loop suits a crontab.
set -eu
trap 'kern rm -f example-api >/dev/null' EXIT

kern box example-api --image alpine -d --label heal=example --tmpfs /run \
	--health-cmd '! test -e /run/stuck' --health-interval 200ms --health-retries 1 -- sleep 3600 >/dev/null
await() { until [ "$(kern inspect -f '{{.State.Health.Status}}' example-api)" = "$1" ]; do sleep 0.1; done; }
kern exec example-api touch /run/stuck
await unhealthy

for box in $(kern ps --filter label=heal=example --filter health=unhealthy --format '{{.Names}}'); do
	kern stop "$box" >/dev/null
	echo "restarted $(kern start "$box")"
done

await healthy
kern ps --filter label=heal=example --format '{{.Names}} is {{.Health}}'

# Prints:
#   restarted example-api
#   example-api is healthy
