#!/bin/sh
# Run a script that you have not read. It can write to one folder, and has no network and none of your variables.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"' EXIT

mkdir job
cat >job/script.py <<'END'
import os, socket

def attempt(what, action):
    try:
        action()
        print(what, "worked")
    except (OSError, KeyError):
        print(what, "failed")

attempt("reading the token", lambda: os.environ["API_TOKEN"])
attempt("changing the system", lambda: open("/etc/passwd", "a"))
attempt("calling home", lambda: socket.create_connection(("203.0.113.1", 80)))
attempt("saving a result", lambda: open("/job/result.txt", "w"))
END

API_TOKEN=hunter2 kern box --image python:3.12-slim --security-profile untrusted --timeout 30 -v ./job:/job -- python3 /job/script.py

# Prints:
#   reading the token failed
#   changing the system failed
#   calling home failed
#   saving a result worked
