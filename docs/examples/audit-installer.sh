#!/bin/sh
# See what an install script would do to a system, and keep the result as an image if you like it.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"; { kern rm -f example-trial; kern rmi -f example-tool; } >/dev/null' EXIT

cat >install.sh <<'END'
mkdir /etc/tool
echo 'colour = true' >/etc/tool/config
rm /etc/motd
END

kern box example-trial --image alpine -d -v ./install.sh:/install.sh:ro -- sh /install.sh >/dev/null
kern wait example-trial >/dev/null
kern diff example-trial | grep ' /etc'

kern commit example-trial example-tool >/dev/null
kern box --image example-tool -- cat /etc/tool/config

# Prints:
#   C /etc
#   D /etc/motd
#   A /etc/tool
#   A /etc/tool/config
#   colour = true
