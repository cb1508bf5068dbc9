package main

import "testing"

// TestRealStack has nginx in front of an application that counts in Redis and writes to PostgreSQL.
func TestRealStack(t *testing.T) {
	l := user(t)
	l.LoadDebian()
	l.copyIn("testdata/shop")
	l.Shell(`c up --wait --quiet-pull >/dev/null; get 127.0.0.1:8080/; get 127.0.0.1:8080/
		c exec -T -u www-data proxy sh -c 'getent hosts db || echo no way to db'; c exec -T app sudo id -u
		c down >/dev/null; c up --wait >/dev/null; get 127.0.0.1:8080/; c exec -T db psql -Atc 'select count(*) from visits'
		c stop >/dev/null; c ps -a --json | jq -c 'map(.exit_code)'
		c down -v >/dev/null; kern volume ls -q`).
		Prints("1 hits, 1 rows", "2 hits, 2 rows", "no way to db", "0", "3 hits, 3 rows", "3", "[0,0,0,0,0]")
}
