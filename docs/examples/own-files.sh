#!/bin/sh
# Run a generator as a user other than root, and have what it writes belong to you.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"' EXIT

mkdir site
kern box --image alpine -u nobody --keep-id -v ./site:/site -- sh -c 'echo "made by $(whoami)" >/site/index.html'

cat site/index.html
find site -type f -user "$(id -u)"

# Prints:
#   made by nobody
#   site/index.html
