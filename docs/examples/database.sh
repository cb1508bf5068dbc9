#!/bin/sh
# PostgreSQL with its password in a secret, and its data in a volume that outlives the box.
set -eu
work=$(mktemp -d)
cd "$work"
trap 'rm -rf "$work"; { kern rm -f example-db; kern volume rm example-pgdata; } >/dev/null' EXIT

od -An -N16 -tx8 /dev/urandom | tr -d ' ' >password

start() {
	kern box example-db --image postgres:17 -d -v example-pgdata:/var/lib/postgresql/data \
		--secret ./password -e POSTGRES_PASSWORD_FILE=/run/secrets/password \
		--health-cmd 'pg_isready -h 127.0.0.1' --health-start-period 1m --health-start-interval 200ms >/dev/null
	while [ "$(kern inspect -f '{{.State.Status}} {{.State.Health.Status}}' example-db)" = 'running starting' ]; do sleep 0.1; done
}
sql() { kern exec -u postgres example-db psql -qAt -c "$1"; }

start
sql "create table notes (body text); insert into notes values ('still here')"
kern stop example-db >/dev/null
kern rm example-db >/dev/null

start
sql 'select body from notes'

# Prints:
#   still here
