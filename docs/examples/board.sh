#!/bin/sh
# All that a small board needs: kern-box, and a folder to run.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"; kern rm -f example-export >/dev/null' EXIT

mkdir board
cp "$(command -v kern-box)" board
kern box example-export --image alpine -d -- true >/dev/null
kern cp example-export:/ board/rootfs

cd board
env -i HOME="$HOME" ./kern-box --rootfs rootfs --read-only --memory 16m -- sh -c 'echo "I am process $$"'

# Prints:
#   I am process 1
