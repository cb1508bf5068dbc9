#!/bin/sh
# Let a job fetch from one site, and from no other.
set -eu

for site in example.com example.org; do
	if kern box --image alpine --egress-allow example.com:80 -- wget -q -O /dev/null "http://$site/"; then
		echo "$site: fetched"
	else
		echo "$site: blocked"
	fi
done

# Prints:
#   example.com: fetched
#   example.org: blocked
