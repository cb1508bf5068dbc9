package main

import (
	"testing"

	"kern/lib/kerntest"
)

func TestRealPrograms(t *testing.T) {
	t.Parallel()
	l := withoutImages(t, kerntest.User)
	l.LoadDebian()
	debian := func(script string, flags ...string) kerntest.Result {
		t.Helper()
		return l.sh(script, append(flags, "--image", "debian")...)
	}
	debian(`service postgresql start >/dev/null && su postgres -c 'cd; psql -Atc "select 6 * 7"'`).Prints("42")
	debian(`ln -sf /dev/stdout /var/log/nginx/access.log && nginx &&
		python3 -c 'import urllib.request as r; r.urlopen("http://localhost/")' && ps -o user= -C nginx | sort -u | grep www >&2`).Exits(0).Says("www-data")
	debian(`redis-server --daemonize yes --dir /tmp >/dev/null; until redis-cli ping 2>/dev/null; do sleep 0.05; done`, "-u", "redis").Prints("PONG")
	debian(`ping -c1 localhost >/dev/null`, "-u", "nobody").Exits(0)

	const sudo = `echo 'nobody ALL=NOPASSWD: ALL' >/etc/sudoers.d/nobody; runuser -u nobody -- sudo id -u`
	debian(sudo).Exits(1).Says("no new privileges")
	debian(sudo, "--security-opt", "no-new-privileges=false").Prints("0").Quietly()

	// apt fetches as the user _apt, here from a repository of one package.
	debian(`set -e; mkdir -p /repo /p/DEBIAN /p/opt; echo installed >/p/opt/proof; cd /repo
		printf 'Package: p\nVersion: 1\nArchitecture: all\nMaintainer: kern\nDescription: p\n' >/p/DEBIAN/control
		dpkg-deb -b /p p.deb >&2
		{ cat /p/DEBIAN/control; echo "Filename: p.deb"; echo "Size: $(wc -c <p.deb)"; echo "SHA256: $(sha256sum <p.deb | cut -c-64)"; } >Packages
		rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] copy:/repo ./' >/etc/apt/sources.list
		apt-get update >&2; apt-get install -y p >&2; cat /opt/proof`).Prints("installed")

	l.WriteFile("job/x.py", "import multiprocessing as m\nwith m.Pool(2) as p: open('/w/out', 'w').write(str(sum(p.map(abs, [-1, -2]))))\n", 0o644)
	l.Shell("kern box job --image debian --security-profile untrusted -v ./job:/w -- python3 /w/x.py; cat job/out").Prints("3")

	// An init such as tini takes its signals without a handler.
	const waiter = "import signal as s; s.pthread_sigmask(s.SIG_BLOCK, [15]); print('ready', flush=True); print(s.sigwait([15]).name)"
	box := l.Start(l.boxCommand("--image", "debian", "--", "python3", "-c", waiter)).Await("ready")
	box.Signal(15).Finish().Prints("ready", "SIGTERM")
	l.awaitNoScratch()
}

func TestRealDatabasesKeepTheirData(t *testing.T) {
	t.Parallel()
	l := withoutImages(t, kerntest.User)
	l.LoadDebian()
	l.Shell(`postgres() {
			kern box pg --image debian -d --restart unless-stopped --stop-signal INT -u postgres -v pgdata:/var/lib/postgresql --tmpfs /var/run/postgresql \
				--health-cmd pg_isready --health-interval 50ms --health-start-period 1m -- \
				sh -c 'exec /usr/lib/postgresql/*/bin/postgres --config-file=$(echo /etc/postgresql/*/main/postgresql.conf) -c ssl=off' >/dev/null
		}
		healthy() { until [ "$(kern inspect -f '{{.State.Restarts}} {{.State.Health.Status}}' pg)" = "$1 healthy" ]; do sleep 0.05; done; }
		postgres; healthy 0
		kern exec pg psql -qc 'create table t (n int); insert into t values (1)'
		kern exec pg pkill -KILL -f checkpointer; kern stop pg; kern rm pg
		postgres; healthy 0
		kern exec pg psql -qc 'insert into t values (2)'
		kern exec pg kill -QUIT 1 || true; healthy 1
		kern exec pg psql -Atc 'select sum(n) from t'
		kern stop pg; kern wait pg; kern logs -n 1 pg 2>&1 | grep -o 'system is shut down'`).Prints("pg", "pg", "3", "pg", "0", "system is shut down")

	l.Shell(`up() { until kern exec cache redis-cli ping 2>/dev/null | grep -q PONG; do sleep 0.02; done; }
		kern box cache --image debian -d -v redis:/var/lib/redis -w /var/lib/redis -- \
			setpriv --reuid redis --regid redis --clear-groups redis-server --save 1000 1 >/dev/null; up
		kern exec cache redis-cli set k v; kern stop cache; kern start cache; up; kern exec cache redis-cli get k
		kern rm -f cache pg; kern volume rm redis pgdata`).Prints("OK", "cache", "cache", "v", "cache", "pg", "redis", "pgdata")
}
