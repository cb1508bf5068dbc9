#!/bin/sh
# Run a build with the host's own tools and no box, but with a memory cap and only one folder to write to.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"' EXIT

mkdir project
echo precious >notes.txt
cat >project/build.sh <<'END'
echo built >project/output
rm -f notes.txt 2>/dev/null || echo "the build could not delete notes.txt"
END

kern run --memory 1g --nice 10 --landlock-rw ./project -- sh project/build.sh
cat project/output notes.txt

# Prints:
#   the build could not delete notes.txt
#   built
#   precious
