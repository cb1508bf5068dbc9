#!/bin/sh
# Keep a worker going through its crashes. Its files and its log last from one run to the next.
set -eu
trap 'kern rm -f example-worker >/dev/null' EXIT

kern box example-worker --image alpine -d --restart on-failure:5 -- sh -c '
	echo >>/attempts
	if [ "$(wc -l </attempts)" -lt 3 ]; then echo "the queue is down"; exit 1; fi
	echo "the job is done"' >/dev/null

kern wait example-worker >/dev/null
kern logs example-worker
kern inspect -f 'exit code {{.State.ExitCode}} after {{.RestartCount}} restarts' example-worker

# Prints:
#   the queue is down
#   the queue is down
#   the job is done
#   exit code 0 after 2 restarts
