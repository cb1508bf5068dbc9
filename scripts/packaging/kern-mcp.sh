#!/bin/sh
# The kern-mcp command of the npm package, which npm links to from elsewhere.
case $(uname -m) in x86_64) arch=x64 ;; *) arch=arm64 ;; esac
exec "$(dirname "$(readlink -f "$0")")/linux-$arch/kern-mcp" "$@"
