package main

import (
	"strings"
	"syscall"
	"testing"

	"kern/lib/kerntest"
)

func TestHeadlineStack(t *testing.T) {
	t.Parallel()
	for _, account := range []kerntest.Account{kerntest.User, kerntest.NoRange, kerntest.Root} {
		t.Run(string(account), func(t *testing.T) {
			as(t, account).stack(`
				services:
					db: {image: busybox, command: "sh -c 'echo rows >/tmp/i; exec httpd -f -p 5432 -h /tmp'"}
					web:
						image: busybox
						command: sh -c 'until wget -qO /tmp/i db:5432/i; do :; done; exec httpd -f -p 8080 -h /tmp'
						ports: ["8080:8080"]
						depends_on: [db]`).
				Shell(`c compose.yaml up -d; get 127.0.0.1:8080/i; c ls -q; c ps --services
					c ps --json web | jq -c '.[] | [.name, .service, .state, .ports[0].host, .labels["com.docker.compose.project"]]'
					c down; kern ps -aq; kern pod ls -q; c ls -a --json; c down`).
				Prints("shop-db-1 started", "shop-web-1 started on 127.0.0.1:8080->8080/tcp", "rows", "shop", "db", "web",
					`["shop-web-1","web","running",8080,"shop"]`, "shop-db-1 removed", "shop-web-1 removed", "[]").Quietly()
		})
	}
}

func TestUpRecreatesOnlyWhatHasChanged(t *testing.T) {
	l := user(t).stack(`
		services:
			db: {image: store, volumes: [named:/named, /anonymous], environment: {V: "${DB:-1}"}}
			cache: {image: busybox, secrets: [key]}
			web: {image: busybox, depends_on: {db: {condition: service_started, restart: true}}}
			backup: {image: busybox, volumes_from: ["db:ro"]}
		volumes: {named: {}}
		secrets: {key: {file: key}}`).write("key", "one")
	store := func(version string) {
		l.Load("store", map[string]any{"Cmd": []string{"sleep", "1000"}, "Volumes": map[string]any{"/declared": struct{}{}}, "Env": []string{"IMAGE=" + version}}, kerntest.Busybox(t))
	}
	const files = `inside db 'ls -d /*/kept 2>/dev/null | xargs';`
	store("1")
	l.Shell(`up >/dev/null; inside db 'touch /named/kept /anonymous/kept /declared/kept /tmp/kept'; echo '# a remark' >>compose.yaml; up`).
		Prints("shop-backup-1 running", "shop-cache-1 running", "shop-db-1 running", "shop-web-1 running")
	l.Shell(`DB=2 up;`+files+`inside backup 'ls /declared; touch /named/x 2>/dev/null || echo read-only'`).
		Prints("shop-backup-1 running", "shop-cache-1 running", "shop-db-1 recreated", "shop-web-1 restarted", "/anonymous/kept /declared/kept /named/kept", "kept", "read-only")
	store("2")
	l.Shell(`echo two >key; DB=2 up --no-recreate | grep -c running; DB=2 up | grep recreated; inside cache 'cat /run/secrets/key';`+files).
		Prints("4", "shop-cache-1 recreated", "shop-db-1 recreated", "two", "/anonymous/kept /declared/kept /named/kept")
	l.Shell(`c stop cache; DB=2 up --force-recreate web; up cache; up -V db; up | grep recreated;`+files).
		Prints("shop-cache-1 stopped", "shop-db-1 running", "shop-web-1 recreated", "shop-cache-1 started", "shop-db-1 recreated", "shop-backup-1 recreated", "/named/kept")
	l.Shell(`inside db 'touch /anonymous/kept'; c down >/dev/null; kern volume ls -q | wc -l; up >/dev/null;`+files+`c down -v >/dev/null; kern volume ls -q`).
		Prints("5", "/named/kept")
}

func TestDownDeletesOnlyItsOwn(t *testing.T) {
	l := user(t).stack(`
		services:
			db: {image: busybox, volumes: [own:/a, restored:/b, outside:/c, promoted:/d]}
			tool: {image: busybox, profiles: [tools], volumes: [tools:/e]}
		volumes: {own: {}, tools: {}, restored: {}, outside: {external: true}, promoted: {external: "${PROMOTED:-false}", name: promoted}}`).
		write("other.yaml", "services: {other: {image: busybox}}")
	l.compose("up").Refuses("kern volume create outside")
	l.Shell(`kern ps -aq; { kern volume create outside; kern volume create shop_restored; c --profile tools up; c other.yaml up
		kern commit shop-db-1 copy; kern box stranger --image copy -d; } >/dev/null
		PROMOTED=true c down -v; kern ps --format '{{.Names}}'; kern volume ls -q; c down --remove-orphans; kern ps --format '{{.Names}}'`).
		Prints("shop-db-1 removed", "shop-tool-1 removed", "volume shop_own removed", "volume shop_tools removed", "stranger", "shop-other-1",
			"outside", "promoted", "shop_restored", "shop-other-1 removed", "stranger").
		Says("leaving the box shop-other-1", "volume shop_restored stays")
}

func TestStacksWithLikeNamesStayApart(t *testing.T) {
	const file = "services: {db: {image: busybox, volumes: [b_c:/data]}}\nvolumes: {b_c: {}}"
	l := user(t).write("one/a/compose.yaml", file).write("two/a/compose.yaml", file).write("a_b/compose.yaml", strings.ReplaceAll(file, "b_c", "c"))
	l.Env = append(l.Env, "COMPOSE_PROJECT_NAME=")
	l.Shell(`cd one/a; c up; inside db 'echo mine >/data/f'`).Exits(0)
	for _, action := range []string{"up", "down -v", "exec db rm /data/f"} {
		l.Shell(`cd two/a; c config -q; c `+action).Refuses("the stack a, with the box a-db-1, belongs to the folder", "/one/a")
	}
	l.Shell(`cd a_b; c up`).Refuses("a_b_c belongs to the stack a")
	l.Shell(`cd two/a; c -p a down; c down -v`).Shows("a-db-1 removed").Refuses("with the volume a_b_c")
	l.Shell(`ln -s one link; c link/a/compose.yaml up; mv one moved; cd moved/a; up; inside db 'cat /data/f'`).Prints("a-db-1 started", "a-db-1 running", "mine")
}

func TestReplicasOrphansAndNames(t *testing.T) {
	l := user(t).stack(`
		services:
			web: {image: busybox, deploy: {replicas: 3}, ports: ["7000-7003:80"]}
			old: {image: busybox, container_name: fixed}`)
	l.Shell(`kern box fixed --image busybox -d -p 7000:1 >/dev/null; c up`).Refuses("service old: the name fixed belongs to another box")
	l.Shell(`c ps -aq; up web; c exec --index 2 web hostname; inside web 'nslookup -type=a web. | grep -c "^Address.* 10.213.0.2"'
		up --scale web=1 web; kern rm -f fixed; up old; sed -i /old/d compose.yaml; up --scale web=1 --remove-orphans`).
		Prints("shop-web-1 started on 127.0.0.1:7001->80/tcp", "shop-web-2 started on 127.0.0.1:7002->80/tcp", "shop-web-3 started on 127.0.0.1:7003->80/tcp",
			"shop-web-2", "3", "shop-web-1 running on 127.0.0.1:7001->80/tcp", "shop-web-2 removed", "shop-web-3 removed", "fixed", "fixed started",
			"fixed removed", "shop-web-1 running on 127.0.0.1:7001->80/tcp")
}

const slowStack = `
	services:
		slow:
			image: busybox
			command: sh -c 'echo warming up; sleep 0.5; touch /v/ok; sleep 60'
			volumes: ["v:/v"]
			healthcheck: {test: [CMD, ls, "/v/${FILE:-ok}"], interval: 100ms, retries: "${RETRIES:-300}"}
		next:
			image: busybox
			command: sh -c 'test -e /v/ok && sleep 0.2 && echo migrating && touch /v/done && exit ${CODE:-0}'
			volumes: ["v:/v"]
			depends_on: {slow: {condition: service_healthy}}
		last:
			image: busybox
			command: sh -c 'test -e /v/done && sleep 60'
			volumes: ["v:/v"]
			depends_on: {next: {condition: service_completed_successfully, required: "${REQUIRED:-true}"}}
	volumes: {v: {}}`

func TestConditions(t *testing.T) {
	l := user(t).stack(slowStack)
	l.Shell(`FILE=never RETRIES=3 c up`).Shows("shop-slow-1 started").
		Refuses("service next cannot start: shop-slow-1 is unhealthy", "/v/never", "shop-slow-1 | warming up")
	l.Shell(`c down -v >/dev/null; CODE=3 c up`).Shows("shop-slow-1 started", "shop-next-1 started").
		Refuses("service last cannot start: shop-next-1 exited with code 3", "shop-next-1 | migrating")
	l.Shell(`CODE=3 REQUIRED=false c up | tail -1`).Prints("shop-last-1 started").Says("service last does without next")
	l.Shell(`c down -v >/dev/null; c up --wait; kern wait shop-next-1; c ps --services; c ps --status exited --services`).
		Prints("shop-slow-1 started", "shop-next-1 started", "shop-last-1 started", "0", "last", "slow", "next")
	l.Shell(`FILE=never c up --wait --wait-timeout 1 slow`).Refuses("shop-slow-1 is not ready after 1s", "warming up")
	l.Shell(`FILE=never c up --wait --wait-timeout 1`).Refuses("service next cannot start: shop-slow-1 is not ready after 1s")

	const needy = "\n  web: {image: busybox, depends_on: {db: {condition: service_healthy}}}"
	l.stack("services:\n  db: {image: busybox}" + needy).compose("up").Refuses("neither db nor its image has a health check").Shows()
	l.stack("services:\n  db: {image: busybox, command: 'ls /nope', restart: always, healthcheck: {test: 'true'}}"+needy).
		compose("up").Refuses("shop-db-1 exited with code 1", "/nope")
	l.stack("services: {db: {image: busybox, command: /nope}}").compose("up").Refuses("service db:", "/nope")
}

func TestIndependentServicesStartSideBySide(t *testing.T) {
	user(t).stack(`
		services:
			a: {image: busybox, volumes: ["v:/v"], healthcheck: {test: "ls /v/d", interval: 20ms, retries: 1000}}
			b: {image: busybox, depends_on: {a: {condition: service_healthy}}}
			c: {image: busybox}
			d: {image: busybox, volumes: ["v:/v"], command: touch /v/d, depends_on: [c]}
		volumes: {v: {}}`).Shell(`up | wc -l`).Prints("4")
}

const politeStack = `
	x-polite: &polite
		image: busybox
		volumes: ["./log:/log"]
		command: sh -c 'trap "sleep $$DELAY; hostname >>/log/stops; exit 0" TERM; echo ready; sleep 1000 & wait'
	services:
		db: {<<: *polite, hostname: db, environment: [DELAY=0]}
		web: {<<: *polite, hostname: web, environment: [DELAY=0.2], depends_on: {db: {condition: service_started, restart: true}}}`

func TestStopStartRestart(t *testing.T) {
	l := user(t).stack(politeStack)
	l.compose("start").Refuses("kern compose up")
	l.Shell(`ready() { until [ $(c logs | grep -c ready) = $1 ]; do :; done; }
		c up >/dev/null; ready 2; c stop; cat log/stops; c start web; ready 4; c restart db; ready 6; c restart --no-deps db
		rm compose.yaml; c ps -q | wc -l; c down >/dev/null`).
		Prints("shop-web-1 stopped", "shop-db-1 stopped", "web", "db", "shop-db-1 started", "shop-web-1 started",
			"shop-web-1 stopped", "shop-db-1 stopped", "shop-db-1 started", "shop-web-1 started", "shop-db-1 stopped", "shop-db-1 started", "2")
	l.stack(`services: {deaf: {image: busybox, command: "sh -c 'trap \"echo usr1\" USR1; echo ready; while :; do sleep 0.05; done'", stop_signal: SIGUSR1, stop_grace_period: 300ms}}`).
		Shell(`c up >/dev/null; until c logs | grep -q ready; do :; done; c stop; c logs --no-log-prefix; kern wait shop-deaf-1`).Prints("shop-deaf-1 stopped", "ready", "usr1", "137")
	l.compose("stop", "daef").Refuses("did you mean deaf?")
}

func TestAJobOfAnotherProfileDoesNotRunAgain(t *testing.T) {
	user(t).stack(`services: {db: {image: busybox}, wipe: {image: busybox, command: echo wiped, profiles: [tools]}}`).
		Shell(`{ c up; c up wipe; kern wait shop-wipe-1; } >/dev/null; c restart; c start; c --profile tools start | sort`).
		Prints("shop-db-1 stopped", "shop-db-1 started", "shop-db-1 running", "shop-db-1 running", "shop-wipe-1 started").Says("shop-wipe-1 stays stopped")
}

func TestAttach(t *testing.T) {
	l := user(t).stack(politeStack)
	l.Start(l.Command("kern", "compose", "up", "--attach")).Await("db-1  | ready").Await("web-1 | ready").Signal(syscall.SIGINT).Finish().
		Exits(130).Says("stopping the stack")
	l.Shell(`cat log/stops; c ps -q`).Prints("web", "db")

	l.stack(`
		services:
			db: {image: busybox, command: "sh -c 'sleep ${DB:-100}; exit 4'"}
			seed: {image: busybox, command: "true"}
			tests: {image: busybox, restart: always, command: "sh -c 'sleep ${TESTS:-0.2}; printf passed; exit ${CODE:-0}'", depends_on: {seed: {condition: service_completed_successfully}}}`)
	l.Shell(`c down >/dev/null; c up --exit-code-from tests; c ps -q; c up --abort-on-container-exit --exit-code-from tests`).Prints("tests-1 | passed", "tests-1 | passed")
	l.Shell(`CODE=7 c up --exit-code-from tests`).Exits(7)
	l.Shell(`DB=0.2 TESTS=100 c up --exit-code-from tests`).Exits(4).Says("shop-db-1 exited with code 4")
	l.compose("up", "--exit-code-from", "test").Refuses("did you mean tests?")
	l.compose("up", "-d", "--attach").Refuses("either --detach or --attach")
}

func TestLogs(t *testing.T) {
	l := user(t).stack(`
		services:
			one: {image: busybox, command: "sh -c 'seq 3; until [ -e /tmp/go ]; do sleep 0.02; done; printf late >&2'"}
			second: {image: busybox, command: "echo alone"}`)
	l.compose("up").Exits(0)
	following := l.Start(l.Command("kern", "compose", "logs", "-f")).Await("one-1    | 3").Await("second-1 | alone")
	l.Shell(`c exec one touch /tmp/go || true`)
	following.Await("one-1    | late").Finish().Exits(0)
	l.Shell(`c logs --tail 2 one; c logs --since 0s; c logs -t second | cut -c1-13`).Prints("one-1 | 3", "one-1 | late", "second-1 | 20")
}

func TestExecAndRun(t *testing.T) {
	l := user(t).stack(`
		services:
			db: {image: busybox, command: "sh -c 'sleep 0.2; echo rows >/tmp/i; httpd -f -h /tmp'", healthcheck: {test: "wget -qO- db/i", interval: 50ms, retries: 200}}
			web:
				image: busybox
				environment: {A: file, B: file}
				ports: ["8080:80"]
				volumes: ["v:/v"]
				restart: always
				depends_on: {db: {condition: service_healthy}}
		volumes: {v: {}}`).write("mine/f", "mine")
	l.compose("exec", "web", "true").Refuses("service web is not running")
	l.Shell(`c run --rm --no-deps web echo alone; c ps -aq; echo in | c run -T --rm -e A=flag -w /tmp web sh -c 'cat; echo $A $B $PWD; wget -qO- db/i; touch /v/f'; c ps -a --services
		c up >/dev/null; c run -v ./mine:/v --entrypoint 'cat -n' web /v/f | xargs; echo in | c exec -T -u nobody -e A=flag web sh -c 'cat; id -un; echo $A; ls /v'`).
		Prints("alone", "in", "flag file /tmp", "rows", "db", "1 mine", "in", "nobody", "flag", "f")
	l.compose("run", "-P", "web", "true").Refuses("8080", "shop-web-1")
	for _, action := range []string{"exec", "run"} {
		l.compose(action, "web", "sh", "-c", "exit 9").Exits(9)
		l.compose(action, "web", "/nope").Exits(127)
		l.StartOnTerminal(l.Command("kern", "compose", action, "web", "stty", "size"), 33, 101).Await("33 101").Finish().Exits(0)
		l.StartOnTerminal(l.Command("kern", "compose", action, "-T", "web", "tty"), 33, 101).Await("not a tty").Finish().Exits(1)
	}
	l.Shell(`c run --name brief web true; c run -d -v /scratch --name extra web >/dev/null; up | wc -l; c down -v | grep -v ^volume | sort; kern volume ls -q`).
		Prints("2", "extra removed", "shop-db-1 removed", "shop-web-1 removed").Says("the box brief goes when its command ends")
}

func TestAStackByItsNameAlone(t *testing.T) {
	user(t).stack("services: {here: {image: busybox}}").
		write("far/compose.yaml", "services: {a: {image: busybox, volumes: [data:/d]}, b: {image: busybox, depends_on: [a]}}\nvolumes: {data: {}}").
		Shell(`c -p far far/compose.yaml up | true; c -p far ps --services; c -p far down -v`).
		Prints("a", "b", "far-a-1 removed", "far-b-1 removed", "volume far_data removed").Quietly()
}
