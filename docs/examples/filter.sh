#!/bin/sh
# Put a box in a pipeline, so that a file from a stranger is parsed where a bug in the parser reaches nothing.
set -eu

titles() {
	kern box --image python:3.12-slim --security-profile untrusted --timeout 20 -i -- python3 -c '
import sys, xml.etree.ElementTree as xml
for title in xml.parse(sys.stdin).iter("title"):
    print(title.text)'
}

echo '<feed><title>Weather</title><title>Markets</title></feed>' | titles | sort

# Prints:
#   Markets
#   Weather
