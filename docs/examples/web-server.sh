#!/bin/sh
# Serve a folder with nginx, on a port of the host's loopback. Needs curl.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"; kern rm -f example-web >/dev/null' EXIT

umask 022 # nginx reads as a user of its own
mkdir public
echo '<h1>Hello</h1>' >public/index.html

kern box example-web --image nginx:alpine -d -p 8080:80 -v ./public:/usr/share/nginx/html:ro >/dev/null
curl -fs --retry 20 --retry-delay 1 --retry-all-errors http://localhost:8080/

# Prints:
#   <h1>Hello</h1>
