#!/bin/sh
# Run a registry in a box, push an image to it, and deploy that by its digest. Needs curl and jq.
set -eu
trap 'kern rm -f example-registry >/dev/null' EXIT

kern box example-registry --image registry:2 -d --rm -p 5000:5000 >/dev/null
curl -fs --retry 20 --retry-delay 1 --retry-all-errors -o /dev/null http://localhost:5000/v2/

printf 'FROM alpine\nCMD ["echo", "version 1"]\n' | kern build -q -t example-release - >/dev/null
digest=$(kern push -q example-release localhost:5000/app:1 | jq -r .digest)
kern rmi example-release >/dev/null

kern box --image "localhost:5000/app@$digest"
kern rmi "localhost:5000/app@$digest" >/dev/null

# Prints:
#   version 1
