#!/bin/sh
# Run one check on several versions at once, and report each.
set -eu

check() {
	if kern box --image "python:$1-slim" -- python3 -c 'import tomllib; assert tomllib.loads("a = 1") == {"a": 1}'; then
		echo "$1 passed"
	else
		echo "$1 FAILED"
	fi
}

for version in 3.11 3.12 3.13; do check $version & done | sort

# Prints:
#   3.11 passed
#   3.12 passed
#   3.13 passed
