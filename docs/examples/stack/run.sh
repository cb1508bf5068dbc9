#!/bin/sh
# Bring up three services, each once the one that it needs is ready, and use them. Needs curl.
set -eu
cd "$(dirname "$0")"
trap 'kern compose down --volumes >/dev/null' EXIT

kern compose up >/dev/null
curl -fs --retry 20 --retry-delay 1 --retry-all-errors http://localhost:8080/
kern compose run --rm -T render
curl -fs http://localhost:8080/

# Prints:
#   deployment 1
#   deployment 2
