#!/bin/sh
# Run one of the host's own programs on one folder, with no image and no sight of your other files.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"' EXIT

mkdir input
printf 'pear\napple\npear\n' >input/fruit.txt

kern box --image host -v ./input:/input:ro -- sort -u /input/fruit.txt
kern box --image host -- test -e "$work/input" || echo "the rest of the host is not there"

# Prints:
#   apple
#   pear
#   the rest of the host is not there
