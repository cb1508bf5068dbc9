#!/bin/sh
# Name a set of limits and a scratch disk once, and give them to jobs by name.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"' EXIT

export KERN_CONFIG="$work/kern.toml" # leave this out to use ~/.config/kern/kern.toml
kern config add vcpu:batch --cpus 1 --memory 256m --nice 10 >/dev/null
kern config add vdisk:scratch --size 8m >/dev/null

kern box --image alpine vcpu:batch vdisk:scratch -- sh -c '
	echo "niceness $(cut -d" " -f19 /proc/self/stat)"
	cat /dev/zero >/vdisk/scratch/big 2>/dev/null || echo "the disk was full at $(du -m /vdisk/scratch/big | cut -f1) MiB"'

# Prints:
#   niceness 10
#   the disk was full at 8 MiB
