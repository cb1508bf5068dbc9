#!/bin/sh
# Carry an image to a machine with no network. A second state directory stands for that machine.
set -eu
work=$(mktemp -d -p /var/tmp)
cd "$work"
trap 'rm -rf "$work"' EXIT

kern box --image alpine -- true # which pulls it, if need be
kern save alpine:latest | gzip -1 >alpine.tar.gz

export KERN_STATE_DIR="$work/other-machine"
kern load -i alpine.tar.gz >/dev/null
kern box --image alpine --pull never -- echo "running with no registry"
kern rmi alpine >/dev/null

# Prints:
#   running with no registry
