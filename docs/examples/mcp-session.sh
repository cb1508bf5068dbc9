#!/bin/sh
# Talk to kern mcp as an editor does, to check a set-up before you give it to one. Needs jq.
set -eu

KERN_MCP_IMAGE=python:3.12-slim kern mcp <<'END' | jq -j 'select(.id == 3) | .result.structuredContent.stdout'
{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"sh","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"write_file","arguments":{"path":"words.txt","content":"one two three"}}}
{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"run_code","arguments":{"code":"print(len(open('words.txt').read().split()), 'words')"}}}
END

# Prints:
#   3 words
