#!/bin/sh
# Grade submissions under a time and a memory limit. The status record says why each ended, and no submission can forge it.
# Needs jq.
set -eu

grade() {
	kern box --image python:3.12-slim --security-profile untrusted --timeout 2 --memory 64m --status-fd 3 -- \
		python3 -c "$2" 3>&1 >/dev/null 2>&1 | jq -r --arg name "$1" '"\($name): \(.fault // "exit \(.exit_code)")"'
}

grade correct 'print(6 * 7)'
grade endless 'while True: pass'
grade greedy 'held = [b"x" * 2**20 for _ in range(1000)]'
grade pretending 'raise SystemExit(137)'

# Prints:
#   correct: exit 0
#   endless: timeout
#   greedy: oom
#   pretending: exit 137
