#!/bin/sh
# Log a sensor from a box that has that one device, and nothing else of the board.
# SENSOR names a device that you may read (default: /dev/ttyUSB0).
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"' EXIT

sensor=${SENSOR:-/dev/ttyUSB0}
export KERN_CONFIG="$work/kern.toml"
kern config add vgpio:sensor --uart "$sensor" >/dev/null

kern box --image alpine --security-profile untrusted vgpio:sensor --timeout 1m -- head -c 16 "$sensor" >reading
echo "read $(wc -c <reading) bytes"
kern box --image alpine -- test -e "$sensor" || echo "other boxes have no sensor"

# Prints:
#   read 16 bytes
#   other boxes have no sensor
