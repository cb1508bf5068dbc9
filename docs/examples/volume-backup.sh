#!/bin/sh
# Back a volume up to a tar file, and restore it to another, with owners that you could not read from the host.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"; kern volume rm -f example-data example-restored >/dev/null' EXIT

kern box --image alpine -v example-data:/data -- sh -c 'echo ledger >/data/book; chown 70:70 /data/book; chmod 600 /data/book'

kern box --image alpine -v example-data:/data:ro -- tar -czC /data . >backup.tar.gz
kern box --image alpine -v example-restored:/data -i -- tar -xzC /data <backup.tar.gz

kern box --image alpine -v example-restored:/data -- sh -c 'cat /data/book; stat -c "%u %a" /data/book'

# Prints:
#   ledger
#   70 600
