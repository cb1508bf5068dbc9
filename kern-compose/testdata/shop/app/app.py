"""Counts each visit in Redis and in PostgreSQL."""

import os
import signal
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


def ask(*command: str) -> str:
    return subprocess.check_output(command, text=True).split()[-1]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        hits = ask("redis-cli", "-h", "cache", "incr", "hits")
        rows = ask("psql", "-h", "db", "-U", "postgres", "-At", "-c", "insert into visits values (now())", "-c", "select count(*) from visits")
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{hits} hits, {rows} rows\n".encode())


os.environ["PGPASSWORD"] = Path("/run/secrets/password").read_text().strip()
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
HTTPServer(("", 8000), Handler).serve_forever()
