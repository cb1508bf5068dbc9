#!/bin/sh
# Add a verb. Any program called kern-NAME on PATH is one; this runs a command on the working folder.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"' EXIT

mkdir bin project
cat >bin/kern-here <<'END'
#!/bin/sh
exec kern box --image "${IMAGE:-alpine}" -i -v "$PWD:/work" -w /work -- "$@"
END
chmod +x bin/kern-here
PATH=$work/bin:$PATH

cd project
touch main.c
kern here find /work -type f

# Prints:
#   /work/main.c
